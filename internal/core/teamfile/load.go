package teamfile

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/dispatch/dispatch/internal/core/yamltext"
)

// Limits on the file. For the last two, every YAML alias counts as the value that it stands for.
const (
	MaxFileBytes = 8 << 20
	maxValues    = 200_000
	maxDepth     = 32
)

const defaultWorkspace = "default"

// FileSystem gives Load the files and folders that a team file names. disk.Local is the real one.
type FileSystem interface {
	Abs(path string) (string, error)
	UserHomeDir() (string, error)
	Stat(path string) (fs.FileInfo, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	Open(path string) (fs.File, error)
}

// Load parses and validates data, which is the team file at path, and reads the skills that it names. Relative paths
// start at the file's folder. A file that names no workspace is for the given one or, if that is empty, the default one.
// The error is a *run.InvalidError that lists one mistake on each line, with its file and line number.
func Load(files FileSystem, path string, data []byte, workspace string) (Team, error) {
	if len(data) > MaxFileBytes {
		return nil, yamltext.Errorf(path, 1, "the file is over the limit of %d MiB: give each workspace a file of its own", MaxFileBytes>>20)
	}
	folder, err := files.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("find the folder of %s: %w", path, err)
	}
	r, root, err := newReader(path, data)
	if err != nil {
		return nil, err
	}
	r.files = files
	r.folder = folder
	team := r.team(root, cmp.Or(workspace, defaultWorkspace))
	if err := r.verdict(team.problems()); err != nil {
		return nil, err
	}
	for i, w := range team {
		team[i] = w.withExactNames()
	}
	return team, nil
}

// mistake is an error at a line of the file.
type mistake struct {
	line int
	err  error
}

// reader is the state of one Load.
type reader struct {
	files        FileSystem
	file, folder string
	// lines gives the line on which each value is written.
	lines map[place]int
	// failed is the set of values that could not be read, so that they are not reported again as missing.
	failed   map[place]bool
	mistakes []mistake

	// values and bytes count what has been read so far, for the limits.
	values, bytes int
}

// newReader parses a file, and returns a reader for it and its top value.
func newReader(path string, data []byte) (*reader, *yaml.Node, error) {
	lines, err := yamltext.Lines(path, data)
	if err != nil {
		return nil, nil, err
	}
	root, err := yamltext.Parse(path, lines)
	if err != nil {
		return nil, nil, err
	}
	r := &reader{file: path, lines: map[place]int{}, failed: map[place]bool{}}
	root = orNull(root)
	return r, root, r.measure(root, 0)
}

// verdict returns an error that lists the mistakes of the reading and the problems of the validation, or nil if there are none.
func (r *reader) verdict(problems []problem) error {
	for _, p := range problems {
		r.report(p)
	}
	if len(r.mistakes) == 0 {
		return nil
	}
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return a.line - b.line })
	var messages []string
	for _, m := range r.mistakes {
		messages = append(messages, yamltext.Errorf(r.file, m.line, "%v", m.err).Error())
	}
	return summary(messages)
}

// team reads the whole file. That is either a list under the key "workspaces", or a single workspace, which is called
// unnamed if it gives no name.
func (r *reader) team(root *yaml.Node, unnamed string) (team Team) {
	file := value{reader: r}.child("", root.Line, root)
	for pair := range slices.Chunk(root.Content, 2) {
		if keyForm(pair[0].Value) == string(workspaces) {
			team.fields().read(file)
			return team
		}
	}
	var only Workspace
	// The key "workspaces" is included here only so that it can be suggested for a misspelling.
	slices.Concat(only.fields(), team.fields()).read(file.child(workspaces.index(0), root.Line, root))
	if reflect.ValueOf(only).IsZero() {
		return team
	}
	only.Name = cmp.Or(only.Name, unnamed)
	return append(team, only)
}

// measure refuses a file that is too large or too deep once its aliases are expanded. It runs before anything is read.
func (r *reader) measure(node *yaml.Node, depth int) error {
	r.values++
	r.bytes += len(node.Value)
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

// report turns a problem that validation found into a mistake, on the line of its value. If that value is missing, it uses
// the line of the nearest value that should hold it. It drops a problem that only follows from an earlier mistake.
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
