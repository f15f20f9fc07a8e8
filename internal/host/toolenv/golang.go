package toolenv

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"
)

// goProxyEntry matches one entry of GOPROXY. The commas and pipes between entries mean different things, so they are kept as they are.
var goProxyEntry = regexp.MustCompile(`[^,|\s]+`)

// readGo reads Go's settings from the environment, and from the file that `go env -w` writes.
func (r *reader) readGo() {
	var fromFile map[string]string
	file := cmp.Or(r.getenv("GOENV"), filepath.Join(r.userConfigDir(), "go", "env"))
	if file != "off" {
		fromFile = r.readKeyValues(file)
	}
	get := func(name string) string { return cmp.Or(r.getenv(name), fromFile[name]) }

	for _, name := range []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"} {
		r.setEnv(name, get(name))
	}
	proxies := goProxyEntry.ReplaceAllStringFunc(get("GOPROXY"), func(entry string) string { return r.addGoMirror("GOPROXY", entry) })
	r.setEnv("GOPROXY", proxies)

	// GOSUMDB is "NAME", "NAME+KEY" or "NAME+KEY URL". Without a URL, the name is the database's host.
	fields := strings.Fields(get("GOSUMDB"))
	switch {
	case len(fields) > 1:
		fields[1] = r.addGoMirror("GOSUMDB", fields[1])
	case len(fields) == 1:
		name, _, _ := strings.Cut(fields[0], "+")
		r.addGoMirror("GOSUMDB", name)
	}
	r.setEnv("GOSUMDB", strings.Join(fields, " "))
}

// addGoMirror is addMirror for an entry of Go's, which may be a keyword, or a URL without its scheme.
func (r *reader) addGoMirror(setting, entry string) string {
	if entry == "direct" || entry == "off" {
		return entry
	}
	if !strings.Contains(entry, ":/") {
		entry = "https://" + entry
	}
	return r.addMirror(setting, entry, r.assignStandIn)
}
