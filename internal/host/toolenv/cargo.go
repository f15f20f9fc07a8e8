package toolenv

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// cargoConfig is the config.toml that sandboxes get.
type cargoConfig struct {
	Source     map[string]cargoSource   `toml:"source,omitempty"`
	Registries map[string]cargoRegistry `toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith   string `toml:"replace-with,omitempty"`
	Registry      string `toml:"registry,omitempty"`
	Directory     string `toml:"directory,omitempty"`
	LocalRegistry string `toml:"local-registry,omitempty"`
}

type cargoRegistry struct {
	Index              string `toml:"index,omitempty"`
	Token              string `toml:"token,omitempty"`
	CredentialProvider string `toml:"credential-provider,omitempty"`
}

// cargoFile is what is read of the user's config.toml and credentials.toml.
type cargoFile struct {
	Source     map[string]cargoSource `toml:"source"`
	Registries map[string]struct {
		Index string `toml:"index"`
		Token string `toml:"token"`
	} `toml:"registries"`
	HTTP struct {
		Proxy string `toml:"proxy"`
	} `toml:"http"`
}

// readCargo reads the sources that replace crates.io, and the user's other registries.
func (r *reader) readCargo() {
	dir := cmp.Or(r.getenv("CARGO_HOME"), filepath.Join(r.home, ".cargo"))
	r.cargoHome = dir
	config := readTOML[cargoFile](r, filepath.Join(dir, "config.toml"), filepath.Join(dir, "config"))
	credentials := readTOML[cargoFile](r, filepath.Join(dir, "credentials.toml"), filepath.Join(dir, "credentials"))

	firstMirror := len(r.Host.Mirrors)
	r.cargo = cargoConfig{Source: map[string]cargoSource{}, Registries: map[string]cargoRegistry{}}
	for name, source := range config.Source {
		if source == (cargoSource{}) {
			continue // A git source, which only a repo's own settings can make use of.
		}
		source.Registry = r.addCargoIndex(source.Registry, "")
		source.Directory = r.mountCargoFolder(dir, source.Directory)
		source.LocalRegistry = r.mountCargoFolder(dir, source.LocalRegistry)
		r.cargo.Source[name] = source
	}
	for name, registry := range config.Registries {
		prefix := "CARGO_REGISTRIES_" + variableName(name)
		token := cmp.Or(r.getenv(prefix+"_TOKEN"), credentials.Registries[name].Token, registry.Token)
		inside := cargoRegistry{Index: r.addCargoIndex(cmp.Or(r.getenv(prefix+"_INDEX"), registry.Index), token)}
		if inside.Index == "" {
			continue
		}
		if token != "" {
			// Cargo does not ask a private registry without a token of its own.
			inside.Token = egress.PlaceholderLogin
			inside.CredentialProvider = "cargo:token"
		}
		r.cargo.Registries[name] = inside
	}
	r.addToolProxy("Cargo's http.proxy", config.HTTP.Proxy, firstMirror, "index.crates.io", "static.crates.io")
}

// addCargoIndex makes an index usable in sandboxes. It keeps its URL, since that goes into Cargo.lock.
func (r *reader) addCargoIndex(index, token string) string {
	address, sparse := strings.CutPrefix(index, "sparse+")
	if !strings.HasPrefix(address, "http") {
		return index
	}
	address = r.addMirror("Cargo's registry", address, func(mirror *egress.Mirror) {
		// A registry keeps its crates beside its index.
		mirror.Folder = strings.TrimSuffix(mirror.Folder, "/index/")
		mirror.Login = cmp.Or(token, mirror.Login)
	})
	if sparse {
		return "sparse+" + address
	}
	return address
}

// mountCargoFolder mounts a folder of crates. Cargo reads a relative path from the parent of its home.
func (r *reader) mountCargoFolder(cargoHome, folder string) string {
	if folder == "" {
		return ""
	}
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(filepath.Dir(cargoHome), folder)
	}
	folder, _ = r.mount("Cargo's source", folder)
	return folder
}

// ShareCargoConfig writes Cargo's settings, which no variable can carry, into a folder above every worktree. Cargo looks for them
// in each parent of the folder in which it runs.
func (m *Machine) ShareCargoConfig(above string) error {
	dir := filepath.Join(above, ".cargo")
	if dir == m.cargoHome {
		return nil // These are the user's own settings, which must stay as they are, and outside.
	}
	if len(m.cargo.Source) == 0 && len(m.cargo.Registries) == 0 {
		_ = os.Remove(filepath.Join(dir, "config.toml")) // It is there only if the user had settings at an earlier start.
		return nil
	}
	content, err := toml.Marshal(m.cargo)
	if err != nil {
		return err
	}
	m.mounts = append(m.mounts, dir)
	return writeIfChanged(filepath.Join(dir, "config.toml"), content)
}
