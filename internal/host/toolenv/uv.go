package toolenv

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// uvConfig is what is read of uv.toml.
type uvConfig struct {
	IndexURL      string    `toml:"index-url"`
	ExtraIndexURL []string  `toml:"extra-index-url"`
	Index         []uvIndex `toml:"index"`
}

type uvIndex struct {
	Name     string `toml:"name"`
	URL      string `toml:"url"`
	Default  bool   `toml:"default"`
	Explicit bool   `toml:"explicit"`
}

// readUV reads uv's indexes. uv reads none of pip's settings.
func (r *reader) readUV() {
	userDir := cmp.Or(r.getenv("XDG_CONFIG_HOME"), r.getenv("APPDATA"), filepath.Join(r.home, ".config"))
	config := readTOML[uvConfig](r, filepath.Join(r.root, "etc/uv/uv.toml"), cmp.Or(r.getenv("UV_CONFIG_FILE"), filepath.Join(userDir, "uv", "uv.toml")))

	var others []uvIndex
	for _, entry := range slices.Concat(strings.Fields(r.getenv("UV_INDEX")), strings.Fields(r.getenv("UV_EXTRA_INDEX_URL")), config.ExtraIndexURL) {
		others = append(others, parseUVIndex(entry))
	}
	main := uvIndex{URL: config.IndexURL}
	for _, index := range config.Index {
		switch {
		case index.Default:
			main = index
		case !index.Explicit:
			others = append(others, index)
		}
	}
	if entry := cmp.Or(r.getenv("UV_DEFAULT_INDEX"), r.getenv("UV_INDEX_URL")); entry != "" {
		main = parseUVIndex(entry)
	}

	if main.URL != "" {
		r.setEnv("UV_DEFAULT_INDEX", r.addUVIndex(main))
	}
	var entries []string
	for _, index := range others {
		entries = append(entries, r.addUVIndex(index))
	}
	r.setEnv("UV_INDEX", strings.Join(entries, " "))
}

// parseUVIndex reads "URL" or "NAME=URL".
func parseUVIndex(entry string) uvIndex {
	name, address, found := strings.Cut(entry, "=")
	if !found || strings.Contains(name, "/") {
		return uvIndex{URL: entry}
	}
	return uvIndex{Name: name, URL: address}
}

// addUVIndex makes an index usable in sandboxes, and returns it in the form of uv's variables.
func (r *reader) addUVIndex(index uvIndex) string {
	address := r.addMirror("uv's index", index.URL, func(mirror *egress.Mirror) {
		mirror.Folder = pipIndexFolder.ReplaceAllString(mirror.Folder, "")
		prefix := "UV_INDEX_" + variableName(index.Name)
		if password := r.getenv(prefix + "_PASSWORD"); password != "" {
			mirror.Login = egress.BasicAuth(url.UserPassword(r.getenv(prefix+"_USERNAME"), password))
		}
		// uv writes an index's URL into its lock file, so it gets a stand-in only where nothing else can work.
		if mirror.Loopback() {
			r.inventStandIn(mirror)
		}
	})
	if index.Name == "" {
		return address
	}
	return index.Name + "=" + address
}

// variableName spells the name of an index or a registry as uv and Cargo do in the names of variables.
func variableName(name string) string {
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
}
