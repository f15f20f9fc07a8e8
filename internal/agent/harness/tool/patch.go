package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/harness/patch"
	"github.com/dispatch/dispatch/internal/core/run"
)

const patchHelp = `Add, change, move and delete several files at once: all of the patch applies, or none. Give a unified diff, or:

*** Begin Patch
*** Add File: new.txt
+each line of the file
*** Update File: old.go
*** Move to: renamed.go
@@ func enclosing() {
 context line
-removed line
+added line
*** Delete File: gone.txt
*** End Patch

"Move to" and the text after @@ are optional. Give enough context, about three lines, to make each hunk unique.`

func (w *workspace) patchTool() Tool {
	return define("apply_patch", patchHelp,
		parameters{"patch": required("The patch. Its paths are relative to the working directory.")},
		func(args struct{ Patch string }) (Job, error) {
			files, err := patch.Parse(plain(args.Patch))
			if err != nil {
				return Job{}, err
			}
			action := run.Action{Kind: run.ActionWrite}
			for _, f := range files {
				if f.To != "" {
					action.Paths = append(action.Paths, w.abs(f.To))
				}
				if f.From != "" && f.From != f.To {
					action.Deletes = append(action.Deletes, w.abs(f.From))
				}
			}
			return textJob(action, func(context.Context) (string, error) { return w.applyPatch(files) }), nil
		})
}

// changeSet is the outcome of a patch, worked out in memory before any file is touched.
type changeSet struct {
	order         []place
	before, after map[place]content
}

func (w *workspace) applyPatch(files []patch.File) (string, error) {
	set := &changeSet{before: map[place]content{}, after: map[place]content{}}
	var report []string
	for _, f := range files {
		if err := set.plan(w, f); err != nil {
			return "", fmt.Errorf("nothing was changed: %s: %w", f, err)
		}
		report = append(report, f.String())
	}
	return "Applied:\n" + strings.Join(report, "\n"), set.commit()
}

// current returns a file as the patch so far has left it.
func (s *changeSet) current(locate func(string) (place, error), path string) (place, content, error) {
	p, err := locate(path)
	if err != nil {
		return p, content{}, err
	}
	if _, known := s.after[p]; !known {
		file, err := p.load()
		if err != nil {
			return p, file, err
		}
		s.order, s.before[p], s.after[p] = append(s.order, p), file, file
	}
	return p, s.after[p], nil
}

func (s *changeSet) plan(w *workspace, f patch.File) error {
	var file content
	if f.From != "" {
		locate := w.locate
		if f.From != f.To {
			locate = w.locateEntry // removing a link must not remove its target
		}
		from, old, err := s.current(locate, f.From)
		if err != nil {
			return err
		} else if !old.exists {
			return errors.New("the file does not exist")
		}
		file, s.after[from] = old, content{}
	}
	if f.To == "" {
		return nil
	}
	to, existing, err := s.current(w.locate, f.To)
	if err != nil {
		return err
	} else if existing.exists {
		return fmt.Errorf("%s exists already; update it, or delete it first", f.To)
	}
	mark, ending := styleOf(file.text)
	text, err := patch.Apply(file.text[len(mark):], ending, f.Hunks)
	s.after[to] = content{text: mark + text, mode: cmp.Or(f.Mode, file.mode), exists: true}
	return cmp.Or(err, checkEncoding(file.text, text))
}

// commit writes before it removes, and puts back what it has done if a step fails.
func (s *changeSet) commit() error {
	var done []place
	for _, writing := range []bool{true, false} {
		for _, p := range s.order {
			if s.after[p].exists != writing || s.after[p] == s.before[p] {
				continue
			}
			if err := p.become(s.after[p]); err != nil {
				for _, changed := range done {
					err = errors.Join(err, changed.become(s.before[changed]))
				}
				return fmt.Errorf("the patch was rolled back: %w", err)
			}
			done = append(done, p)
		}
	}
	return nil
}

func (p place) become(c content) error {
	if !c.exists {
		return p.root.Remove(p.name)
	}
	return p.save(c)
}
