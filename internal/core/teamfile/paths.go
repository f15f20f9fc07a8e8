package teamfile

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/skill"
	"github.com/dispatch/dispatch/internal/core/team"
)

// absolute resolves a path in the file, which may start with ~ or be relative to the file's folder.
func (r *reader) absolute(path string) (string, error) {
	first, rest, _ := strings.Cut(filepath.ToSlash(path), "/")
	switch {
	case first == "~":
		home, err := r.files.UserHomeDir()
		if err != nil {
			return "", run.Invalidf("cannot expand ~ (%v): write the full path", err)
		}
		return filepath.Join(home, rest), nil
	case strings.HasPrefix(first, "~") || strings.HasPrefix(first, "$"):
		return "", run.Invalidf("%s is not expanded: start the path with ~/, / or ./", quoted(first))
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Join(r.folder, path), nil
}

// repo binds a linked repo, which is written as a location alone, or as a mapping with a name and a ref.
func repo(r *team.LinkedRepo) binding {
	return binding{write: repoFields(r).write, read: func(v value) {
		location := &r.Source.Location
		if v.node.Kind == yaml.ScalarNode {
			text(location).read(v)
		} else {
			repoFields(r).read(v)
		}
		// As in git, a location with a colon before its first slash is a URL.
		first, _, _ := strings.Cut(*location, "/")
		isRelativePath := *location != "" && !strings.Contains(first, ":")
		if filepath.IsAbs(*location) || isRelativePath {
			var err error
			*location, err = v.reader.absolute(*location)
			v.check(err)
		}
		if r.Name == "" {
			path := strings.TrimRight(strings.TrimSuffix(strings.TrimRight(filepath.ToSlash(*location), "/"), ".git"), "/")
			// A URL's query may hold a token, which must not end up in an error by way of the name.
			path, _, _ = strings.Cut(path, "?")
			r.Name = path[strings.LastIndexAny(path, "/:@")+1:]
		}
	}}
}

// skills binds a list of skills. Each item is a skill written in place, or a path, which may stand for many skills.
func skills(all *[]team.Skill) binding {
	inline := list(all, func(s *team.Skill) binding { return skillFields(s).object() })
	return binding{write: inline.write, read: func(v value) {
		for _, node := range v.items() {
			item := v.child(v.path.index(len(*all)), node.Line, node)
			if item.node.Kind != yaml.ScalarNode {
				inline.read(v.child(v.path, v.line, node))
				continue
			}
			found, err := v.reader.skillsAt(strings.TrimSpace(item.node.Value))
			if err != nil {
				v.reader.fail(v.path.unread(), node.Line, err)
			}
			for _, s := range found {
				v.reader.lines[v.path.index(len(*all))] = node.Line
				*all = append(*all, s)
			}
		}
	}}
}

// skillsAt reads the skills at a path, which names a skill's file, its folder, or a folder of such folders.
func (r *reader) skillsAt(written string) (found []team.Skill, err error) {
	path, err := r.absolute(written)
	if err != nil {
		return nil, err
	}
	files, err := r.skillFiles(path, 1)
	if len(files) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		return nil, run.Invalidf("no skill at %q: name a %s, its folder, or a folder of such folders", path, skill.FileName)
	}
	if err != nil {
		return nil, unreadable(err)
	}
	for _, file := range files {
		if r.bytes > MaxFileBytes {
			return nil, errTooLarge
		}
		data, err := r.readStart(file, skill.MaxBytes+1)
		if err != nil {
			return nil, unreadable(err)
		}
		r.bytes += len(data)
		s, err := skill.Parse(file, data)
		if err != nil {
			return nil, err
		}
		found = append(found, s)
	}
	return found, nil
}

func unreadable(err error) error {
	return run.Invalidf("cannot read the skill (%v): check the path and its permissions", err)
}

// skillFiles returns the skill files at path. If path is a folder that is not itself a skill, it searches depth levels of
// the folders below it.
func (r *reader) skillFiles(path string, depth int) (files []string, err error) {
	info, err := r.files.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		return []string{path}, nil
	case !info.IsDir():
		return nil, nil
	}
	entries, err := r.files.ReadDir(path)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return !e.IsDir() && strings.EqualFold(e.Name(), skill.FileName) }); i >= 0 {
		return r.skillFiles(filepath.Join(path, entries[i].Name()), 0)
	}
	for _, e := range entries {
		folder := filepath.Join(path, e.Name())
		if depth == 0 || strings.HasPrefix(e.Name(), ".") {
			continue
		}
		if info, err := r.files.Stat(folder); err == nil && !info.IsDir() {
			continue
		}
		below, err := r.skillFiles(folder, depth-1)
		if err != nil {
			return files, err
		}
		files = append(files, below...)
	}
	return files, nil
}

// readStart reads up to limit bytes of a file.
func (r *reader) readStart(path string, limit int64) ([]byte, error) {
	file, err := r.files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
