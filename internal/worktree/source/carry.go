package source

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

const maxCarried = 64

// Carried returns those of the named folders that a checkout has, each once, as clean paths from its
// top. It refuses any that is not an ignored folder of its own.
func Carried(ctx context.Context, start Start, names []string) (folders []string, err error) {
	switch {
	case len(names) == 0:
		return nil, nil
	case !start.Checkout:
		return nil, run.Invalidf("only a local checkout has folders to carry: name one, or leave out carry")
	case len(names) > maxCarried:
		return nil, run.Invalidf("cannot carry more than %d folders: name their parents, or use setup", maxCarried)
	}
	for _, given := range names {
		name := filepath.Clean(given)
		if !filepath.IsLocal(name) || name == "." || strings.ContainsFunc(name, unicode.IsControl) ||
			slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") {
			return nil, run.Invalidf("cannot carry %q: name a folder inside the checkout, by its path from the top", given)
		}
		_, err := os.Lstat(filepath.Join(start.Location, name))
		missing := errors.Is(err, fs.ErrNotExist)
		if !missing && !IsRealDir(filepath.Join(start.Location, name)) {
			return nil, run.Invalidf("cannot carry %q: name a folder, and one that no link leads to", given)
		}
		// Git must be told that a missing path is a folder, and would take any other's slash to mean its contents.
		query := "./" + name
		if missing {
			query += "/"
		}
		if _, ignored, err := git.User(start.Location).Ask(ctx, "check-ignore", "--quiet", "--", query); err != nil && git.Refusal(err) == nil {
			return nil, err
		} else if !ignored {
			return nil, run.Invalidf("cannot carry %q, which %s does not ignore: add it to .gitignore, or leave it out", given, start.Location)
		}
		if !missing {
			folders = append(folders, name)
		}
	}
	slices.Sort(folders)
	folders = slices.Compact(folders)
	return slices.DeleteFunc(slices.Clone(folders), func(inner string) bool {
		return slices.ContainsFunc(folders, func(outer string) bool { return strings.HasPrefix(inner, outer+"/") })
	}), nil
}
