package toolenv

import (
	"bytes"
	"crypto/x509"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// privateKeyMark is in every PEM file that holds a private key, whatever its algorithm.
const privateKeyMark = "PRIVATE KEY-----"

// certificateVariables name a file of certificates, or a list of folders of them. npm's and pip's are read with their other settings.
var certificateVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "CARGO_HTTP_CAINFO", "BUNDLE_SSL_CA_CERT",
}

// mount has a path from a setting mounted read-only in every sandbox. It returns the path with its symbolic links resolved,
// since those may lead through folders that a sandbox cannot see. If the path is missing or refused, it returns that unchanged, and false.
func (r *reader) mount(setting, path string) (resolved string, mounted bool) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return path, false
	}
	if !filepath.IsAbs(resolved) {
		return path, false
	}
	if r.containsHome(resolved) {
		r.fail("%s names %s, which would show agents the home folder; use a folder of its own", setting, path)
		return path, false
	}
	r.mounts = append(r.mounts, resolved)
	return resolved, true
}

// containsHome reports whether dir is the user's home folder, or a parent of it.
func (r *reader) containsHome(dir string) bool {
	if dir == "/" {
		return true
	}
	home, err := filepath.EvalSymlinks(r.home)
	if err != nil {
		return false
	}
	return strings.HasPrefix(home+"/", dir+"/")
}

// addCertificates passes a variable that names certificates on to sandboxes, mounts what it names, and has the proxy trust the same.
func (r *reader) addCertificates(variable, value string) {
	var paths []string
	for _, path := range filepath.SplitList(value) {
		if rest, found := strings.CutPrefix(path, "~/"); found {
			path = filepath.Join(r.home, rest)
		}
		if resolved, mounted := r.mount(variable, path); mounted {
			paths = append(paths, resolved)
			r.trust(variable, resolved)
		}
	}
	r.setEnv(variable, strings.Join(paths, string(filepath.ListSeparator)))
}

// trust adds the certificates in a file or folder to those that the proxy accepts from servers.
// Agents will see these files, so it also checks that no private key is among them.
func (r *reader) trust(variable, path string) {
	if r.Host.Roots == nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		r.Host.Roots = roots
	}
	// Errors are ignored: a file that the server cannot read is one that its agents cannot read either.
	_ = filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if !entry.Type().IsRegular() {
			return nil
		}
		content, _ := os.ReadFile(file)
		if bytes.Contains(content, []byte(privateKeyMark)) {
			r.fail("%s would show agents the private key in %s; point it at certificates only", variable, file)
			return fs.SkipAll
		}
		r.Host.Roots.AppendCertsFromPEM(content)
		return nil
	})
}
