package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
			files, err := patch.Parse(normalize(args.Patch))
			if err != nil {
				return Job{}, err
			}
			action := run.Action{Kind: run.ActionWrite}
			for _, change := range files {
				if change.To != "" {
					action.Paths = append(action.Paths, w.abs(change.To))
				}
				if change.From != "" && change.From != change.To {
					action.Deletes = append(action.Deletes, w.abs(change.From))
				}
			}
			return textJob(action, func(context.Context) (string, error) { return w.applyPatch(files) }), nil
		})
}

// changeSet is the effect of a patch, computed in memory before any file is touched.
type changeSet struct {
	// order lists the files in the order in which the patch first names them.
	order         []location
	before, after map[location]fileState
}

func (w *workspace) applyPatch(files []patch.File) (string, error) {
	set := &changeSet{before: map[location]fileState{}, after: map[location]fileState{}}
	var report []string
	for _, change := range files {
		if err := set.plan(w, change); err != nil {
			return "", fmt.Errorf("nothing was changed: %s: %w", change, err)
		}
		report = append(report, change.String())
	}
	return "Applied:\n" + strings.Join(report, "\n"), set.commit()
}

// current returns a file as the patch has left it so far. It loads the file on first use.
func (s *changeSet) current(locate func(string) (location, error), path string) (location, fileState, error) {
	loc, err := locate(path)
	if err != nil {
		return loc, fileState{}, err
	}
	if _, known := s.after[loc]; !known {
		file, err := loc.load()
		if err != nil {
			return loc, file, err
		}
		s.order = append(s.order, loc)
		s.before[loc] = file
		s.after[loc] = file
	}
	return loc, s.after[loc], nil
}

// plan adds the change of one file to the set. It treats an update as removing the file and creating it again.
func (s *changeSet) plan(w *workspace, change patch.File) error {
	var file fileState
	if change.From != "" {
		locate := w.locate
		if change.From != change.To {
			locate = w.locateEntry // Removing a link must not remove its target.
		}
		from, old, err := s.current(locate, change.From)
		if err != nil {
			return err
		}
		if !old.exists {
			return errors.New("the file does not exist")
		}
		file = old
		s.after[from] = fileState{}
	}
	if change.To == "" {
		return nil
	}
	to, existing, err := s.current(w.locate, change.To)
	if err != nil {
		return err
	}
	if existing.exists {
		return fmt.Errorf("%s exists already; update it, or delete it first", change.To)
	}
	byteOrderMark, ending := styleOf(file.text)
	text, err := patch.Apply(file.text[len(byteOrderMark):], ending, change.Hunks)
	if err != nil {
		return err
	}
	s.after[to] = fileState{text: byteOrderMark + text, mode: cmp.Or(change.Mode, file.mode), exists: true}
	return checkEncoding(file.text, text)
}

// commit writes the changes to disk, and undoes them all if one fails. Removals
// come last, so that a file which is moved exists somewhere at every moment.
func (s *changeSet) commit() error {
	var writes, removals []location
	for _, loc := range s.order {
		switch {
		case s.after[loc] == s.before[loc]:
		case s.after[loc].exists:
			writes = append(writes, loc)
		default:
			removals = append(removals, loc)
		}
	}
	steps := slices.Concat(writes, removals)
	for i, loc := range steps {
		if err := loc.replaceWith(s.after[loc]); err != nil {
			for _, done := range steps[:i] {
				err = errors.Join(err, done.replaceWith(s.before[done]))
			}
			return fmt.Errorf("the patch was rolled back: %w", err)
		}
	}
	return nil
}

// replaceWith saves a file, or removes it if the state says that it does not exist.
func (loc location) replaceWith(state fileState) error {
	if !state.exists {
		return loc.root.Remove(loc.name)
	}
	return loc.save(state)
}
