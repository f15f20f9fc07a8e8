package tool

import (
	"context"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// expand returns the locations that a path covers. That is normally one. But a working
// directory that holds several worktrees is not itself in any, and stands for all of them.
func (w *workspace) expand(name string) ([]location, error) {
	loc, err := w.locate(name)
	if err == nil {
		return []location{loc}, nil
	}
	if realPath(w.abs(name)) != w.dir {
		return nil, err
	}
	var locations []location
	for _, root := range w.roots {
		locations = append(locations, location{root, "."})
	}
	return locations, nil
}

// walk visits, in order of name, the files under a path that git would not ignore, until visit returns false.
// The path itself is walked even if it is ignored. Links are listed but not followed.
func (w *workspace) walk(ctx context.Context, name string, visit func(file location, isLink bool) bool) error {
	locations, err := w.expand(name)
	if err != nil {
		return err
	}
	for _, start := range locations {
		info, err := start.root.Stat(start.name)
		if err != nil {
			return err
		}
		if !info.IsDir() {
			visit(start, false)
			return nil
		}
		if !walkFolder(ctx, start, rulesAbove(start), visit) {
			break
		}
	}
	return ctx.Err()
}

// walkFolder is walk for one folder, and reports whether to continue. It skips a folder that it cannot read.
func walkFolder(ctx context.Context, folder location, rules ignoreRules, visit func(location, bool) bool) bool {
	dir, _, err := folder.open()
	if err != nil {
		return true
	}
	entries, _ := sortedEntries(dir)
	_ = dir.Close()
	rules = rules.with(folder, ".gitignore")
	for _, entry := range entries {
		child := location{folder.root, filepath.Join(folder.name, entry.Name())}
		switch {
		case ctx.Err() != nil:
			return false
		case entry.Name() == ".git" || rules.ignores(filepath.ToSlash(child.name), entry.IsDir()):
		case entry.IsDir():
			if !walkFolder(ctx, child, rules, visit) {
				return false
			}
		case !visit(child, entry.Type()&fs.ModeSymlink != 0):
			return false
		}
	}
	return true
}

// ignoreRule is one line of a .gitignore file.
type ignoreRule struct {
	// base is the folder of the rule's file, with a final slash. It is empty at the top of the worktree.
	base string
	glob string
	// anchored is set if the glob is matched against the path from base, and not only against the file's name.
	anchored bool
	// negated is set for a rule that starts with "!", and foldersOnly for one that ends with "/".
	negated, foldersOnly bool
}

// ignoreRules is a list of rules in which a later one overrides an earlier one.
type ignoreRules []ignoreRule

// rulesAbove returns the rules that a location inherits from the folders above it, and from .git/info/exclude.
func rulesAbove(loc location) ignoreRules {
	if loc.name == "." {
		return ignoreRules{}.with(loc, ".git/info/exclude")
	}
	parent := location{loc.root, filepath.Dir(loc.name)}
	return rulesAbove(parent).with(parent, ".gitignore")
}

// literalBraces escapes braces, which doublestar would expand but git takes literally.
var literalBraces = strings.NewReplacer("{", `\{`, "}", `\}`)

// with returns the rules followed by those of a file in the folder. Like git, it skips a file that it cannot read.
func (rules ignoreRules) with(folder location, name string) ignoreRules {
	file, _ := location{folder.root, filepath.Join(folder.name, name)}.load()
	rules = slices.Clip(rules)
	for line := range strings.SplitSeq(normalize(file.text), "\n") {
		line = strings.TrimRight(line, " ")
		if line == "" || line[0] == '#' {
			continue
		}
		if strings.HasSuffix(line, `\`) {
			line += " " // The backslash escaped a trailing space.
		}
		var rule ignoreRule
		if folder.name != "." {
			rule.base = filepath.ToSlash(folder.name) + "/"
		}
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.foldersOnly = strings.CutSuffix(line, "/")
		rule.anchored = strings.Contains(line, "/")
		if strings.HasSuffix(line, "/**") {
			line += "/*" // In git, this matches what is in the folder, but not the folder itself.
		}
		rule.glob = literalBraces.Replace(strings.TrimPrefix(line, "/"))
		rules = append(rules, rule)
	}
	return rules
}

// ignores reports whether git would ignore a path, which is given from the top of the worktree.
func (rules ignoreRules) ignores(name string, isFolder bool) bool {
	for _, rule := range slices.Backward(rules) {
		subject := path.Base(name)
		if rule.anchored {
			subject = strings.TrimPrefix(name, rule.base)
		}
		if (isFolder || !rule.foldersOnly) && doublestar.MatchUnvalidated(rule.glob, subject) {
			return !rule.negated
		}
	}
	return false
}
