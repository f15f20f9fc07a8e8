package toolenv

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// pipIndexFolder matches the last part of an index's path, which is "simple" or, on devpi, "+simple".
var pipIndexFolder = regexp.MustCompile(`/\+?simple/?$`)

// readPip reads pip's indexes, trusted hosts and certificates.
func (r *reader) readPip() {
	config := r.readPipConfig()
	get := func(name string) string { return cmp.Or(r.getenv(name), config[name]) }
	r.addCertificates("PIP_CERT", get("PIP_CERT"))

	trustedHosts := strings.Fields(get("PIP_TRUSTED_HOST"))
	firstMirror := len(r.Host.Mirrors)
	adjust := func(mirror *egress.Mirror) {
		// An index keeps its package files beside its "simple" folder, so the login must cover the parent of that.
		mirror.Folder = pipIndexFolder.ReplaceAllString(mirror.Folder, "")
		mirror.Unverified = slices.Contains(trustedHosts, mirror.URL.Host) || slices.Contains(trustedHosts, mirror.URL.Hostname())
		if mirror.Loopback() {
			// The index may link to its files by absolute URLs on loopback, which NO_PROXY would send to the sandbox's own.
			r.pipViaProxy = true
		}
		r.assignStandIn(mirror)
		if mirror.StandIn != "" {
			// A stand-in is reached over plain HTTP, which pip allows only for a trusted host.
			trustedHosts = append(trustedHosts, mirror.StandIn)
		}
	}
	for _, name := range []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"} {
		indexes := strings.Fields(get(name))
		for i, index := range indexes {
			indexes[i] = r.addMirror("pip's "+name, index, adjust)
		}
		r.setEnv(name, strings.Join(indexes, " "))
	}
	r.setEnv("PIP_TRUSTED_HOST", strings.Join(trustedHosts, " "))
	r.addToolProxy("pip's proxy", get("PIP_PROXY"), firstMirror, "pypi.org", "files.pythonhosted.org")
}

// readPipConfig returns the settings in pip's files, each under the name of its variable: index-url is PIP_INDEX_URL.
// The section [install] wins over [global], and within a section later files win.
func (r *reader) readPipConfig() map[string]string {
	syntax := keyValueSyntax
	syntax.KeyValueDelimiters = "=:"
	syntax.AllowPythonMultilineValues = true

	files := r.pipConfigFiles()
	config := map[string]string{}
	for _, section := range []string{"global", "install"} {
		for _, file := range files {
			for key, value := range r.readSection(file, section, syntax) {
				name := "PIP_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
				config[name] = value
			}
		}
	}
	return config
}

// pipConfigFiles lists the files that pip reads, in its order.
func (r *reader) pipConfigFiles() []string {
	explicit := r.getenv("PIP_CONFIG_FILE")
	if explicit == os.DevNull {
		return nil // This is pip's way to turn all files off.
	}
	userDir := filepath.Join(r.userConfigDir(), "pip")
	if runtime.GOOS == "darwin" {
		if _, err := os.Stat(userDir); err != nil {
			userDir = filepath.Join(r.home, ".config", "pip")
		}
	}
	return []string{
		filepath.Join(r.root, "etc/xdg/pip/pip.conf"),
		filepath.Join(r.root, "etc/pip.conf"),
		filepath.Join(r.home, ".pip", "pip.conf"),
		filepath.Join(userDir, "pip.conf"),
		filepath.Join(userDir, "pip.ini"),
		explicit,
	}
}
