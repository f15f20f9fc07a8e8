package toolenv

import (
	"bytes"
	"crypto/x509"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const privateKeyMark = "PRIVATE KEY-----"

// caVariables name certificate files, or lists of folders of them. npm's and pip's are read with their other settings.
var caVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "CARGO_HTTP_CAINFO", "BUNDLE_SSL_CA_CERT",
}

// share mounts what a setting names, and returns its path without links, which may lead through hidden folders.
func (s *survey) share(setting, path string) (string, bool) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil || !filepath.IsAbs(target) {
		return path, false
	}
	if home, err := filepath.EvalSymlinks(s.home); target == "/" || err == nil && strings.HasPrefix(home+"/", target+"/") {
		s.fail("%s names %s, which would show agents the home folder; use a folder of its own", setting, path)
		return path, false
	}
	s.mounts = append(s.mounts, target)
	return target, true
}

func (s *survey) addCA(key, value string) {
	var paths []string
	for _, path := range filepath.SplitList(value) {
		if rest, found := strings.CutPrefix(path, "~/"); found {
			path = filepath.Join(s.home, rest)
		}
		if target, found := s.share(key, path); found {
			paths = append(paths, target)
			s.trust(key, target)
		}
	}
	s.set(key, strings.Join(paths, string(filepath.ListSeparator)))
}

// trust adds the certificates at path to those that the proxy itself accepts, and makes sure that no key lies among them.
func (s *survey) trust(key, path string) {
	if s.Host.Roots == nil {
		var err error
		if s.Host.Roots, err = x509.SystemCertPool(); err != nil {
			s.Host.Roots = x509.NewCertPool()
		}
	}
	// What the server cannot read, its agents cannot either, so errors are passed over.
	_ = filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil
		}
		content, _ := os.ReadFile(file)
		if bytes.Contains(content, []byte(privateKeyMark)) {
			s.fail("%s would show agents the private key in %s; point it at certificates only", key, file)
			return fs.SkipAll
		}
		s.Host.Roots.AppendCertsFromPEM(content)
		return nil
	})
}
