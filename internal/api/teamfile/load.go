package teamfile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/dispatch/dispatch/internal/core/yamltext"
)

// Limits on the file. The last two count every alias as what it stands for.
const (
	MaxFileBytes = 8 << 20
	maxValues    = 200_000
	maxDepth     = 32
)

const defaultWorkspace = "default"

// Load reads a team file, and the skills that it names. Paths in it start at the file's folder.
// A file that names no workspace is for the given one, or if that is empty, the default one.
// The error is a *run.InvalidError with one mistake a line, each under its file and line.
func Load(path string, data []byte, workspace string) (Team, error) {
	if len(data) > MaxFileBytes {
		return nil, yamltext.Errorf(path, 1, "the file is over the limit of %d MiB: give each workspace a file of its own", MaxFileBytes>>20)
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("find the folder of %s: %w", path, err)
	}
	lines, err := yamltext.Lines(path, data)
	if err != nil {
		return nil, err
	}
	root, err := yamltext.Parse(path, lines)
	if err != nil {
		return nil, err
	}
	r := &reader{file: path, folder: folder, lines: map[place]int{}, failed: map[place]bool{}}
	root = orNull(root)
	if err := r.measure(root, 0); err != nil {
		return nil, err
	}
	team := r.team(root, cmp.Or(workspace, defaultWorkspace))
	for _, p := range team.problems() {
		r.report(p)
	}
	if len(r.mistakes) > 0 {
		slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return a.line - b.line })
		return nil, summary(namesOf(r.mistakes, func(m mistake) string { return yamltext.Errorf(path, m.line, "%v", m.err).Error() }))
	}
	for i, w := range team {
		team[i] = w.respelt()
	}
	return team, nil
}

type mistake struct {
	line int
	err  error
}

// reader is the state of one Load.
type reader struct {
	file, folder string
	lines        map[place]int
	// failed marks what could not be read, so that it is not reported again as missing.
	failed   map[place]bool
	mistakes []mistake

	values, bytes int
}

func (r *reader) team(root *yaml.Node, unnamed string) (team Team) {
	file := value{reader: r}.child("", root.Line, root)
	for pair := range slices.Chunk(root.Content, 2) {
		if keyForm(pair[0].Value) == string(workspaces) {
			team.fields().read(file)
			return team
		}
	}
	var only Workspace
	// "workspaces" is listed only to be suggested for a misspelling.
	slices.Concat(only.fields(), team.fields()).read(file.child(workspaces.index(0), root.Line, root))
	if reflect.ValueOf(only).IsZero() {
		return team
	}
	only.Name = cmp.Or(only.Name, unnamed)
	return append(team, only)
}

// measure refuses what would be too much to read, before anything is.
func (r *reader) measure(node *yaml.Node, depth int) error {
	r.values, r.bytes = r.values+1, r.bytes+len(node.Value)
	switch {
	case depth > maxDepth:
		return yamltext.Errorf(r.file, node.Line, "values are nested over the limit of %d deep: check the brackets, and that no alias holds itself", maxDepth)
	case r.values > maxValues || r.bytes > MaxFileBytes:
		return yamltext.Errorf(r.file, node.Line, "with its aliases written out, the file is over the limit of %d values or %d MiB: "+
			"use fewer aliases, or give each workspace a file of its own", maxValues, MaxFileBytes>>20)
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		return yamltext.Errorf(r.file, node.Line, "YAML tags have no meaning here: put quotes around text that starts with !")
	}
	for _, child := range node.Content {
		if err := r.measure(yamltext.Target(child), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) fail(at place, line int, err error) {
	r.failed[at] = true
	r.mistakes = append(r.mistakes, mistake{max(line, 1), err})
}

// report gives a problem the line of its value or, if that is missing, of what should hold it.
func (r *reader) report(p problem) {
	line := 0
	for at := p.at; at != ""; at = at.parent() {
		if r.failed[at] || r.failed[p.list.unread()] {
			return
		}
		line = cmp.Or(line, r.lines[at])
	}
	if p.at != "" || len(r.mistakes) == 0 {
		r.mistakes = append(r.mistakes, mistake{max(line, 1), p.err})
	}
}
