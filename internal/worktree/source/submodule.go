package source

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// Submodule is a submodule that a new tree should have, and where to get it.
type Submodule struct {
	Path   string
	Source run.Source
}

// Submodules lists the submodules of start's commit, which must be in the repo objects. A checkout's submodules come from
// its own folders, so one that is empty there stays empty. Those of any other repo come from their URLs.
func Submodules(ctx context.Context, objects git.Git, start Start, includeChanges bool) ([]Submodule, error) {
	if start.Commit == "" {
		return nil, nil
	}
	config, _, err := objects.Ask(ctx, "config", "-z", "--blob", start.Commit+":.gitmodules", "--get-regexp", `^submodule\.`)
	if err != nil {
		return nil, err
	}
	var names []string
	settings := map[string]string{}
	for entry := range strings.SplitSeq(config, "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		settings[key] = value
		if name, ok := strings.CutSuffix(key, ".path"); ok && filepath.IsLocal(value) {
			names = append(names, name)
		}
	}
	var found []Submodule
	for _, name := range names {
		dir := path.Clean(settings[name+".path"])
		entry, err := objects.Output(ctx, "--literal-pathspecs", "ls-tree", start.Commit, "--", dir)
		if err != nil {
			return nil, err
		}
		fields := strings.Fields(entry)
		if len(fields) < 3 || fields[1] != "commit" || dir == "." {
			continue
		}
		src := run.Source{Ref: fields[2], IncludeChanges: includeChanges}
		if start.Checkout {
			src.Location = filepath.Join(start.Location, dir)
			_, err := os.Lstat(filepath.Join(src.Location, ".git"))
			initialised := err == nil && IsRealDir(src.Location)
			if !initialised {
				continue
			}
			if includeChanges {
				src.Ref = "HEAD"
			}
		} else {
			if settings[name+".update"] == "none" {
				continue
			}
			src.Location = resolveURL(start.Location, settings[name+".url"])
			if onThisHost(src.Location) && !onThisHost(start.Location) {
				return nil, run.Invalidf("submodule %q of %s names a path on this host: give it a URL in .gitmodules", dir, start.Location)
			}
		}
		found = append(found, Submodule{dir, src})
	}
	return found, nil
}

func onThisHost(location string) bool {
	return IsLocal(location) || strings.HasPrefix(location, "file:")
}

// resolveURL resolves a submodule's URL, which may be relative to that of its parent.
func resolveURL(parent, url string) string {
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	host := 0
	if scheme := strings.Index(parent, "://"); scheme >= 0 {
		rest := scheme + len("://")
		host = rest + strings.Index(parent[rest:]+"/", "/")
	} else if !IsLocal(parent) {
		host = strings.LastIndex(parent, ":") + 1
	}
	return parent[:host] + path.Join(parent[host:], url)
}
