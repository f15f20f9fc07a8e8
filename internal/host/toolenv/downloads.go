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

// ShareDownloads has the proxy keep package files in store, for all spaces. The proxy must answer for HTTPS registries
// to do that, so sandboxes are given its certificate beside those that they trust already. dir holds these files.
func (m *Machine) ShareDownloads(store *downloads.Store, dir string) error {
	m.Host.Downloads = store
	system := m.env["SSL_CERT_FILE"]
	for _, path := range systemBundles {
		if _, err := os.Stat(path); system == "" && err == nil {
			system = path
		}
	}
	if system == "" {
		// With no bundle to add to, as on Windows, the variables below would hide the system's certificates.
		return nil
	}
	authority, err := egress.OpenAuthority(filepath.Join(dir, "authority.pem"))
	if err != nil {
		return err
	}
	public := filepath.Join(dir, "public")
	env := map[string]string{}
	maps.Copy(env, m.env)
	for key, base := range m.trusted(system) {
		env[key] = filepath.Join(public, key+".pem")
		if err := writeBundle(env[key], base, authority.Certificate()); err != nil {
			return fmt.Errorf("write the certificates for %s: %w", key, err)
		}
	}
	m.Host.Authority = authority
	m.env = env
	m.mounts = append(m.mounts, public)
	return nil
}

// trusted maps each certificate variable that a sandbox needs to the file or folder that its tools would trust without the proxy.
func (m *Machine) trusted(system string) map[string]string {
	bases := map[string]string{
		"SSL_CERT_FILE":      system,
		"REQUESTS_CA_BUNDLE": cmp.Or(m.env["REQUESTS_CA_BUNDLE"], m.env["CURL_CA_BUNDLE"], system),
		"CARGO_HTTP_CAINFO":  cmp.Or(m.env["CARGO_HTTP_CAINFO"], system),
		// Node adds these to its own.
		"NODE_EXTRA_CA_CERTS": m.env["NODE_EXTRA_CA_CERTS"],
	}
	// Where these are set, they take the place of one of the above.
	for _, key := range []string{"PIP_CERT", "npm_config_cafile", "CURL_CA_BUNDLE", "BUNDLE_SSL_CA_CERT"} {
		if m.env[key] != "" {
			bases[key] = m.env[key]
		}
	}
	return bases
}

// writeBundle writes the certificates in base, which is a file, a folder or empty, and one more.
func writeBundle(path, base string, certificate []byte) error {
	files := []string{base}
	if entries, err := os.ReadDir(base); err == nil {
		for _, entry := range entries {
			files = append(files, filepath.Join(base, entry.Name()))
		}
	}
	var bundle []byte
	for _, file := range files {
		// What the server cannot read, its agents could not either.
		if content, err := os.ReadFile(file); err == nil && !bytes.Contains(content, []byte(privateKeyMark)) {
			bundle = append(append(bundle, content...), '\n')
		}
	}
	bundle = append(bundle, certificate...)
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, bundle) {
		return nil
	}
	return durable.WriteFile(path, bundle)
}
