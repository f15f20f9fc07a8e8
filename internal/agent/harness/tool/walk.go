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

// scope returns what a path covers: one place, or every worktree if it names their parent.
func (w *workspace) scope(name string) ([]place, error) {
	p, err := w.locate(name)
	if err == nil || realPath(w.abs(name)) != w.dir {
		return []place{p}, err
	}
	var places []place
	for _, root := range w.roots {
		places = append(places, place{root, "."})
	}
	return places, nil
}

// walk visits, in order of name, the files under a path that git would not ignore, until visit returns false.
// The path itself is walked even if it is ignored. Links are listed but not followed.
func (w *workspace) walk(ctx context.Context, name string, visit func(file place, isLink bool) bool) error {
	places, err := w.scope(name)
	if err != nil {
		return err
	}
	for _, start := range places {
		info, err := start.root.Stat(start.name)
		if err != nil {
			return err
		} else if !info.IsDir() {
			visit(start, false)
			return nil
		}
		if !walkFolder(ctx, start, rulesAbove(start), visit) {
			break
		}
	}
	return ctx.Err()
}

// walkFolder passes over a folder that it cannot read, as a search should.
func walkFolder(ctx context.Context, folder place, rules ignoreRules, visit func(place, bool) bool) bool {
	dir, _, err := folder.open()
	if err != nil {
		return true
	}
	entries, _ := sortedEntries(dir)
	_ = dir.Close()
	rules = rules.with(folder, ".gitignore")
	for _, entry := range entries {
		child := place{folder.root, filepath.Join(folder.name, entry.Name())}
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
	// base is the rule's folder, with a final slash; empty at the top.
	base, glob                     string
	anchored, negated, foldersOnly bool
}

// ignoreRules are in rising order of precedence.
type ignoreRules []ignoreRule

func rulesAbove(p place) ignoreRules {
	if p.name == "." {
		return ignoreRules{}.with(p, ".git/info/exclude")
	}
	parent := place{p.root, filepath.Dir(p.name)}
	return rulesAbove(parent).with(parent, ".gitignore")
}

var literalBraces = strings.NewReplacer("{", `\{`, "}", `\}`)

// with adds the rules of a file in the folder. Like git, it passes over one that it cannot read.
func (rules ignoreRules) with(folder place, name string) ignoreRules {
	file, _ := place{folder.root, filepath.Join(folder.name, name)}.load()
	rules = slices.Clip(rules)
	for line := range strings.SplitSeq(plain(file.text), "\n") {
		if line = strings.TrimRight(line, " "); line == "" || line[0] == '#' {
			continue
		} else if strings.HasSuffix(line, `\`) {
			line += " "
		}
		var rule ignoreRule
		if folder.name != "." {
			rule.base = filepath.ToSlash(folder.name) + "/"
		}
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.foldersOnly = strings.CutSuffix(line, "/")
		rule.anchored = strings.Contains(line, "/")
		if strings.HasSuffix(line, "/**") {
			line += "/*" // to git, this covers what is in the folder but not the folder
		}
		rule.glob = literalBraces.Replace(strings.TrimPrefix(line, "/"))
		rules = append(rules, rule)
	}
	return rules
}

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
