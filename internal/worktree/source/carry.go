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

// Carried checks the files and folders that the user wants copied from a checkout into its trees. It returns those that exist, as
// clean paths from the checkout's top, without repeats and without folders inside another. It refuses a name that is not an
// ignored file or folder inside the checkout.
func Carried(ctx context.Context, start Start, names []string) (folders []string, err error) {
	switch {
	case len(names) == 0:
		return nil, nil
	case !start.Checkout:
		return nil, run.Invalidf("only a local checkout has files to carry: name one, or leave out carry")
	case len(names) > maxCarried:
		return nil, run.Invalidf("cannot carry more than %d paths: name their parents, or use setup", maxCarried)
	}
	for _, given := range names {
		name := filepath.Clean(given)
		if !filepath.IsLocal(name) || name == "." || strings.ContainsFunc(name, unicode.IsControl) ||
			slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") {
			return nil, run.Invalidf("cannot carry %q: name a file or folder inside the checkout, by its path from the top", given)
		}
		path := filepath.Join(start.Location, name)
		info, err := os.Lstat(path)
		missing := errors.Is(err, fs.ErrNotExist)
		isFile := err == nil && info.Mode().IsRegular() && IsRealDir(filepath.Dir(path))
		if !missing && !isFile && !IsRealDir(path) {
			return nil, run.Invalidf("cannot carry %q: name a plain file or a folder, and one that no link leads to", given)
		}
		if _, err := os.Stat(filepath.Join(path, "pyvenv.cfg")); err == nil {
			return nil, run.Invalidf("cannot carry %q, since a Python virtual environment works only where it was made: "+
				"make it in the worktree, with a setup command such as `uv sync` or `python3 -m venv %s && %[2]s/bin/pip install -r requirements.txt`", given, name)
		}
		// Git needs a final slash to know that a missing path is a folder. For a path that exists, it would take the slash
		// to mean the folder's contents.
		query := "./" + name
		if missing {
			query += "/"
		}
		_, ignored, err := git.User(start.Location).Ask(ctx, "check-ignore", "--quiet", "--", query)
		if err != nil && git.Refusal(err) == nil {
			return nil, err
		}
		if !ignored {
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
