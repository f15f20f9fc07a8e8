package toolenv

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
	"github.com/dispatch/dispatch/internal/platform/durable"
)

// systemBundles are where systems keep their trusted certificates as one file.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// ShareDownloads has the proxy keep package files in store, where all spaces find them.
//
// To do that for an HTTPS registry, the proxy must answer in the registry's place, with a certificate of its own authority.
// So each sandbox gets copies of the certificate bundles that its tools trust, with that authority added. dir holds these files.
func (m *Machine) ShareDownloads(store *downloads.Store, dir string) error {
	m.Host.Downloads = store
	system := m.systemBundle()
	if system == "" {
		// There is no bundle to add to, as on Windows. Setting the variables below would hide the system's certificates.
		return nil
	}
	authority, err := egress.OpenAuthority(filepath.Join(dir, "authority.pem"))
	if err != nil {
		return fmt.Errorf("open the proxy's certificate authority: %w", err)
	}
	// Only this folder is mounted, and not the authority's private key beside it.
	public := filepath.Join(dir, "public")
	env := map[string]string{}
	maps.Copy(env, m.env)
	for variable, base := range m.trustedBundles(system) {
		env[variable] = filepath.Join(public, variable+".pem")
		if err := writeBundle(env[variable], base, authority.Certificate()); err != nil {
			return fmt.Errorf("write the certificates for %s: %w", variable, err)
		}
	}
	m.Host.Authority = authority
	m.env = env
	m.mounts = append(m.mounts, public)
	return nil
}

// systemBundle returns the file of certificates that most tools on this machine trust, or "" if there is none.
func (m *Machine) systemBundle() string {
	if path := m.env["SSL_CERT_FILE"]; path != "" {
		return path
	}
	for _, path := range systemBundles {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// trustedBundles maps each certificate variable that a sandbox needs to the file or folder that its tools would trust without the proxy.
func (m *Machine) trustedBundles(system string) map[string]string {
	bases := map[string]string{
		"SSL_CERT_FILE":      system,
		"REQUESTS_CA_BUNDLE": cmp.Or(m.env["REQUESTS_CA_BUNDLE"], m.env["CURL_CA_BUNDLE"], system),
		"CARGO_HTTP_CAINFO":  cmp.Or(m.env["CARGO_HTTP_CAINFO"], system),
		// Node adds these to its built-in certificates, so this one needs no system bundle.
		"NODE_EXTRA_CA_CERTS": m.env["NODE_EXTRA_CA_CERTS"],
	}
	// A tool prefers one of these to the variables above if it is set. So those that the machine sets need the authority too.
	for _, variable := range []string{"PIP_CERT", "npm_config_cafile", "CURL_CA_BUNDLE", "BUNDLE_SSL_CA_CERT"} {
		if m.env[variable] != "" {
			bases[variable] = m.env[variable]
		}
	}
	return bases
}

// writeBundle writes a bundle of the certificates in base, and one more. base is a file, a folder, or "".
func writeBundle(path, base string, certificate []byte) error {
	files := []string{base}
	if entries, err := os.ReadDir(base); err == nil {
		for _, entry := range entries {
			files = append(files, filepath.Join(base, entry.Name()))
		}
	}
	var bundle []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			continue // What the server cannot read, its agents could not have read either.
		}
		if bytes.Contains(content, []byte(privateKeyMark)) {
			continue
		}
		bundle = append(bundle, content...)
		bundle = append(bundle, '\n')
	}
	return writeIfChanged(path, append(bundle, certificate...))
}

// writeIfChanged leaves an unchanged file alone, so that a server can start on a full disk.
func writeIfChanged(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	return durable.WriteFile(path, content)
}
