package toolenv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/jdx/go-netrc"
	"github.com/pelletier/go-toml/v2"
	"gopkg.in/ini.v1"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// Read reads the settings for proxies, mirrors and certificates from the environment, and from the files of Go, npm, pip, uv, Cargo and Maven.
func Read(getenv func(string) string, homeDir string) (Machine, error) {
	machine, err := read(getenv, homeDir, "/")
	machine.nodeWarns = sync.OnceValue(nodeWarnsOfProxy)
	go machine.nodeWarns() // The first run then need not wait for it.
	return machine, err
}

// reader fills in a Machine. It goes on after an error, so that the user learns of all bad settings at once.
type reader struct {
	Machine
	getenv func(string) string
	// home is the user's home folder, and root is where machine-wide files are looked for, which is "/" except in tests.
	home, root string
	// standIns counts the host names that have been invented for mirrors.
	standIns int
	// netrc has the logins of the user's .netrc, if there is one.
	netrc *netrc.Netrc
	err   error
}

func read(getenv func(string) string, home, root string) (Machine, error) {
	r := reader{Machine: Machine{env: map[string]string{}}, getenv: getenv, home: home, root: root}
	r.Host.Proxy, r.err = egress.ProxyFromEnv(getenv)
	r.readNetrc()
	r.readGo()
	r.readNPM()
	r.readPip()
	r.readUV()
	r.readCargo()
	r.readMaven()
	for _, name := range certificateVariables {
		r.addCertificates(name, getenv(name))
	}
	return r.Machine, r.err
}

func (r *reader) fail(format string, args ...any) {
	r.err = errors.Join(r.err, fmt.Errorf(format, args...))
}

// setEnv gives sandboxes a variable, unless its value is empty.
func (r *reader) setEnv(name, value string) {
	if value != "" {
		r.env[name] = value
	}
}

// userConfigDir is os.UserConfigDir for the reader's own environment and home folder.
func (r *reader) userConfigDir() string {
	switch runtime.GOOS {
	case "darwin":
		return filepath.Join(r.home, "Library", "Application Support")
	case "windows":
		return r.getenv("APPDATA")
	}
	return cmp.Or(r.getenv("XDG_CONFIG_HOME"), filepath.Join(r.home, ".config"))
}

// keyValueSyntax is the syntax of Go's and npm's files: lines of KEY=VALUE, with no sections.
var keyValueSyntax = ini.LoadOptions{KeyValueDelimiters: "=", IgnoreInlineComment: true, IgnoreContinuation: true, SkipUnrecognizableLines: true}

// readKeyValues returns the settings in files of KEY=VALUE lines. Later files win.
func (r *reader) readKeyValues(files ...string) map[string]string {
	values := map[string]string{}
	for _, file := range files {
		for key, value := range r.readSection(file, ini.DefaultSection, keyValueSyntax) {
			values[strings.TrimSpace(key)] = value
		}
	}
	return values
}

// readSection returns the settings in one section of a file. A file that is missing or unreadable has none.
func (r *reader) readSection(file, section string, syntax ini.LoadOptions) map[string]string {
	parsed, err := ini.LoadSources(syntax, file)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil
	}
	if err != nil {
		// The parser's error is left out, because it quotes the line, which may hold a credential.
		r.fail("%s is not a file of KEY=VALUE lines; mend or remove it", file)
		return nil
	}
	return parsed.Section(section).KeysHash()
}

// readSettingsFile returns a file without its byte order mark, or nil if it is missing or unreadable.
func readSettingsFile(file string) []byte {
	content, _ := os.ReadFile(file)
	return bytes.TrimPrefix(content, []byte("\ufeff"))
}

// readTOML decodes files into one value. Later files win.
func readTOML[T any](r *reader, files ...string) (settings T) {
	for _, file := range files {
		if toml.Unmarshal(readSettingsFile(file), &settings) != nil {
			// The parser's error is left out, because it may quote a credential.
			r.fail("%s is not a valid TOML file of settings; mend or remove it", file)
		}
	}
	return settings
}
