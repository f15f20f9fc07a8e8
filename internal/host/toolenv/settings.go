package toolenv

import (
	"cmp"
	"encoding/base64"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// settings reads files of KEY=VALUE lines. Later files win, and then later sections. Only pip's have sections.
func (s *survey) settings(files []string, sections ...string) map[string]string {
	values := map[string]string{}
	for _, section := range sections {
		for _, file := range files {
			options := ini.LoadOptions{KeyValueDelimiters: "=", IgnoreInlineComment: true, IgnoreContinuation: true, SkipUnrecognizableLines: true}
			spell := strings.TrimSpace
			if section != ini.DefaultSection {
				options.KeyValueDelimiters, options.AllowPythonMultilineValues, spell = "=:", true, pipVariable
			}
			parsed, err := ini.LoadSources(options, file)
			if err == nil {
				for key, value := range parsed.Section(section).KeysHash() {
					values[spell(key)] = value
				}
			} else if _, unreadable := errors.AsType[*fs.PathError](err); !unreadable {
				// The parser's error quotes the line, which may hold a credential.
				s.fail("%s is not a file of KEY=VALUE lines; mend or remove it", file)
			}
		}
	}
	return values
}

func (s *survey) configDir() string {
	switch runtime.GOOS {
	case "darwin":
		return filepath.Join(s.home, "Library", "Application Support")
	case "windows":
		return s.getenv("APPDATA")
	}
	return cmp.Or(s.getenv("XDG_CONFIG_HOME"), filepath.Join(s.home, ".config"))
}

var goProxyEntry = regexp.MustCompile(`[^,|\s]+`)

func (s *survey) readGo() {
	var file map[string]string
	if name := cmp.Or(s.getenv("GOENV"), filepath.Join(s.configDir(), "go", "env")); name != "off" {
		file = s.settings([]string{name}, ini.DefaultSection)
	}
	get := func(key string) string { return cmp.Or(s.getenv(key), file[key]) }
	for _, key := range []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"} {
		s.set(key, get(key))
	}
	s.set("GOPROXY", goProxyEntry.ReplaceAllStringFunc(get("GOPROXY"), func(entry string) string { return s.goMirror("GOPROXY", entry) }))
	database := strings.Fields(get("GOSUMDB"))
	if len(database) > 1 {
		database[1] = s.goMirror("GOSUMDB", database[1])
	} else if len(database) == 1 {
		name, _, _ := strings.Cut(database[0], "+")
		s.goMirror("GOSUMDB", name)
	}
	s.set("GOSUMDB", strings.Join(database, " "))
}

func (s *survey) goMirror(setting, entry string) string {
	if entry == "direct" || entry == "off" {
		return entry
	}
	if !strings.Contains(entry, ":/") {
		entry = "https://" + entry
	}
	return s.mirror(setting, entry, s.standIn)
}

var npmVariable = regexp.MustCompile(`\$\{[^${}]+\}`)

func (s *survey) readNPM() {
	files := []string{
		filepath.Join(s.root, "etc/npmrc"), filepath.Join(s.root, "usr/etc/npmrc"), filepath.Join(s.root, "usr/local/etc/npmrc"),
		s.eitherCase("npm_config_globalconfig"), cmp.Or(s.eitherCase("npm_config_userconfig"), filepath.Join(s.home, ".npmrc")),
	}
	config := s.settings(files, ini.DefaultSection)
	for key, value := range config {
		config[key] = npmVariable.ReplaceAllStringFunc(value, func(name string) string { return s.getenv(strings.Trim(name, "${}?")) })
	}
	for _, key := range []string{"registry", "cafile"} {
		config[key] = cmp.Or(s.eitherCase("npm_config_"+key), config[key])
	}
	s.addCA("npm_config_cafile", config["cafile"])
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if config[key] == "" || key != "registry" && (!strings.HasPrefix(key, "@") || !strings.HasSuffix(key, ":registry")) {
			continue
		}
		s.set("npm_config_"+key, s.mirror("npm's "+key, config[key], func(m *egress.Mirror) {
			if m.Login = cmp.Or(npmLogin(config, m.URL), m.Login); key == "registry" {
				s.standIn(m)
			}
			if m.StandIn != "" {
				// Tarballs keep their real URLs in lock files, and npm fetches them from the stand-in.
				s.set("npm_config_replace_registry_host", m.URL.Hostname())
			}
		}))
	}
}

// npmLogin looks for the registry's credential as npm does, from its own path upwards.
func npmLogin(config map[string]string, registry url.URL) string {
	for folder := path.Clean("/" + registry.Path); ; folder = path.Dir(folder) {
		scope := "//" + registry.Host + strings.TrimSuffix(folder, "/")
		get := func(key string) string { return cmp.Or(config[scope+"/:"+key], config[scope+":"+key]) }
		password, err := base64.StdEncoding.DecodeString(get("_password"))
		switch {
		case get("_authToken") != "":
			return "Bearer " + get("_authToken")
		case get("_auth") != "":
			return "Basic " + get("_auth")
		case get("username") != "" && err == nil:
			return egress.BasicAuth(url.UserPassword(get("username"), string(password)))
		case folder == "/":
			return ""
		}
	}
}

var pipIndexFolder = regexp.MustCompile(`/\+?simple/?$`)

func pipVariable(key string) string {
	return "PIP_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
}

func (s *survey) readPip() {
	user := filepath.Join(s.configDir(), "pip", "pip")
	if _, err := os.Stat(filepath.Dir(user)); err != nil && runtime.GOOS == "darwin" {
		user = filepath.Join(s.home, ".config", "pip", "pip")
	}
	files := []string{
		filepath.Join(s.root, "etc/xdg/pip/pip.conf"), filepath.Join(s.root, "etc/pip.conf"),
		filepath.Join(s.home, ".pip", "pip.conf"), user + ".conf", user + ".ini", s.getenv("PIP_CONFIG_FILE"),
	}
	if s.getenv("PIP_CONFIG_FILE") == os.DevNull {
		files = nil
	}
	config := s.settings(files, "global", "install")
	get := func(key string) string { return cmp.Or(s.getenv(key), config[key]) }
	s.addCA("PIP_CERT", get("PIP_CERT"))
	trusted := strings.Fields(get("PIP_TRUSTED_HOST"))
	adjust := func(m *egress.Mirror) {
		// An index keeps its files beside its "simple" folder.
		m.Folder = pipIndexFolder.ReplaceAllString(m.Folder, "")
		m.Unverified = slices.Contains(trusted, m.URL.Host) || slices.Contains(trusted, m.URL.Hostname())
		// Its links may be absolute, and NO_PROXY would keep pip from following them.
		s.pipViaProxy = s.pipViaProxy || m.Loopback()
		if s.standIn(m); m.StandIn != "" {
			trusted = append(trusted, m.StandIn)
		}
	}
	for _, key := range []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"} {
		indexes := strings.Fields(get(key))
		for i, index := range indexes {
			indexes[i] = s.mirror("pip's "+key, index, adjust)
		}
		s.set(key, strings.Join(indexes, " "))
	}
	s.set("PIP_TRUSTED_HOST", strings.Join(trusted, " "))
}
