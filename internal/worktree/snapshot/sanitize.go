package snapshot

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// maxParsed is the size of the largest tree, commit or tag that is accepted. Each of those is read into memory whole.
const maxParsed = 64 << 20

const maskedDetail = "it is saved with the token masked"

// sanitizer makes the agent's new git objects safe to store. It masks tokens, and drops tree entries that are unsafe or
// unreadable.
//
// An object that needs no change keeps its id. Any other is rewritten, and so is every object that refers to it. The same
// input always gives the same ids, so that one save agrees with the next.
type sanitizer struct {
	*attempt
	objects objectReader
	// fresh is the set of objects that the store lacks, and that have not passed yet. No other object is read.
	fresh map[string]bool
	// replaced maps the id and path of each object that changed to its new id, or to "" if it is dropped.
	replaced map[[2]string]string
	// unreadable is set once an object was missing or corrupt.
	unreadable bool
	omissions  run.LeftOut
}

// newSanitizer returns a sanitizer for the objects that are reachable from tips. The caller must close its objectReader.
func (a *attempt) newSanitizer(ctx context.Context, tips []string) (*sanitizer, error) {
	var ids strings.Builder
	revisions := strings.NewReader(git.Revisions(tips, a.known()))
	if err := a.history.Stream(ctx, revisions, &ids, "rev-list", "--objects", "--no-object-names", "--missing=print", "--stdin"); err != nil {
		return nil, err
	}
	s := &sanitizer{attempt: a, objects: objectReader{repo: a.history}, fresh: map[string]bool{}, replaced: map[[2]string]string{}}
	for id := range strings.FieldsSeq(ids.String()) {
		s.fresh[strings.TrimPrefix(id, "?")] = true
	}
	return s, nil
}

// refs returns refs with each id replaced by that of its sanitized object.
func (s *sanitizer) refs(ctx context.Context, refs Refs) (Refs, error) {
	results := map[string]string{}
	for _, id := range refs.ids() {
		result, err := s.visit(ctx, id, "", s.commitOrTag)
		if err != nil {
			return Refs{}, err
		}
		results[id] = result
	}
	return refs.replace(results), nil
}

// visit returns the sanitized id of the object at a path. It calls sanitize only the first time that it sees that object.
func (s *sanitizer) visit(ctx context.Context, id, name string, sanitize func(ctx context.Context, id, name string) (string, error)) (string, error) {
	if !s.fresh[id] {
		return id, nil
	}
	if result, done := s.replaced[[2]string{id, name}]; done {
		return result, nil
	}
	result, err := sanitize(ctx, id, name)
	if err != nil {
		return "", err
	}
	if result == id {
		delete(s.fresh, id)
	} else {
		s.replaced[[2]string{id, name}] = result
	}
	return result, nil
}

// file returns the sanitized id of a blob or a tree, or "" if it has to be dropped.
func (s *sanitizer) file(ctx context.Context, id, name string, isDir bool) (string, error) {
	sanitize, shown := s.blob, name
	if isDir {
		sanitize, shown = s.tree, path.Clean(name)+"/"
	}
	if reason, rejected := s.rejected[id]; rejected {
		s.omissions.Add(run.Omission{Path: shown, Reason: run.OmittedRefused, Detail: reason})
		return "", nil
	}
	result, err := s.visit(ctx, id, name, sanitize)
	if errors.Is(err, errBadObject) {
		s.unreadable = true
		s.omissions.Add(run.Omission{Path: shown, Reason: run.OmittedDamaged, Detail: "a committed version is missing or corrupt"})
		return "", nil
	}
	return result, err
}

// blob returns the id of a file's content with its tokens masked.
func (s *sanitizer) blob(ctx context.Context, id, name string) (string, error) {
	var hasToken bool
	err := s.objects.read(ctx, id, func(_ string, _ int64, content io.Reader) (err error) {
		hasToken, err = s.Masker.Copy(io.Discard, content)
		return err
	})
	if err != nil {
		return id, err
	}
	if !hasToken {
		return id, nil
	}
	s.omissions.Add(run.Omission{Path: name, Reason: run.OmittedToken, Detail: maskedDetail})
	var masked string
	err = s.objects.read(ctx, id, func(kind string, size int64, content io.Reader) (err error) {
		masked, err = writeObject(s.gitDir, s.Format, kind, size, func(w io.Writer) error {
			_, err := s.Masker.Copy(w, content)
			return err
		})
		return err
	})
	return masked, err
}

// tree returns the id of a git tree whose entries have all been sanitized.
func (s *sanitizer) tree(ctx context.Context, id, dir string) (string, error) {
	_, data, err := s.objects.load(ctx, id)
	if err != nil {
		return "", err
	}
	entries, err := parseTree(data, len(id)/2)
	if err != nil {
		return "", err
	}
	var kept []treeEntry
	taken := map[string]bool{}
	for _, entry := range entries {
		name := []byte(entry.name)
		hasToken := s.Masker.mask(name)
		entry.name = string(name)
		full := strings.TrimPrefix(dir+"/"+entry.name, "/")
		if hasToken {
			s.omissions.Add(run.Omission{Path: full, Reason: run.OmittedToken, Detail: maskedDetail})
		}
		if entry.isUnsafe() || taken[entry.name] {
			s.omissions.Add(run.Omission{Path: full, Reason: run.OmittedDamaged, Detail: "its commits are saved without it"})
			continue
		}
		taken[entry.name] = true
		if entry.mode != gitlink {
			if entry.id, err = s.file(ctx, entry.id, full, entry.isDir()); err != nil {
				return "", err
			}
		}
		if entry.id != "" {
			kept = append(kept, entry)
		}
	}
	if slices.Equal(kept, entries) && slices.IsSortedFunc(kept, compareEntries) {
		return id, nil
	}
	return s.write("tree", encodeTree(kept))
}

// commitOrTag sanitizes a commit or a tag, with all that it points at.
func (s *sanitizer) commitOrTag(ctx context.Context, id, _ string) (string, error) {
	kind, data, err := s.objects.load(ctx, id)
	if err != nil {
		return "", err
	}
	if kind != "commit" && kind != "tag" {
		return "", errBadObject
	}
	changed := s.Masker.mask(data)
	if changed {
		s.omissions.Add(run.Omission{Ref: id, Reason: run.OmittedToken, Detail: maskedDetail})
	}
	header, message, _ := strings.Cut(string(data), "\n\n")
	// links are the header lines that refer to other objects. A continuation line is joined to its field with a NUL.
	var links, others []string
	for line := range strings.SplitSeq(strings.ReplaceAll(header, "\n ", "\x00"), "\n") {
		field, target, _ := strings.Cut(line, " ")
		var result string
		switch field {
		case "tree":
			result, err = s.rootTree(ctx, target)
		case "parent", "object":
			result, err = s.visit(ctx, target, "", s.commitOrTag)
		case "gpgsig", "gpgsig-sha256":
			continue // A signature would not be valid for a changed commit.
		default:
			others = append(others, strings.ReplaceAll(line, "\x00", "\n "))
			continue
		}
		if err != nil {
			return "", err
		}
		changed = changed || result != target
		links = append(links, field+" "+result)
	}
	if reason, rejected := s.rejected[id]; rejected {
		s.omissions.Add(run.Omission{Ref: id, Reason: run.OmittedDamaged, Detail: "it is saved under a new id: " + reason})
		if kind == "tag" {
			return strings.TrimPrefix(links[0], "object "), nil
		}
		others = []string{"author Unknown <unknown> 0 +0000", "committer Unknown <unknown> 0 +0000"}
		message = strings.ReplaceAll(message, "\x00", "")
	} else if !changed {
		return id, nil
	}
	return s.write(kind, []byte(strings.Join(append(links, others...), "\n")+"\n\n"+message))
}

// rootTree sanitizes the tree of a commit. A commit must have one, so a tree that is dropped becomes the empty tree.
func (s *sanitizer) rootTree(ctx context.Context, id string) (string, error) {
	result, err := s.file(ctx, id, "", true)
	if err != nil {
		return "", err
	}
	if result != "" {
		return result, nil
	}
	return s.write("tree", nil)
}

func (s *sanitizer) write(kind string, data []byte) (string, error) {
	return writeBytes(s.gitDir, s.Format, kind, data)
}
