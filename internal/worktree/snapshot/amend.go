package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// ErrNeedsTake means that a change is not one of the plain kinds that Amend handles.
var ErrNeedsTake = errors.New("the change needs a whole capture")

// maxAmendedBytes is the size of the largest file that Amend reads.
const maxAmendedBytes = 8 << 20

// Amendment is Last with some files changed.
type Amendment struct {
	Snapshot
	// Objects has a line "ID PATH" for each object that was written for it.
	Objects []string
}

// amender is the state of one Amend.
type amender struct {
	Capture
	storeDir string
	root     *os.Root
	objects  objectReader
	written  []string
}

// folder is a git tree that is being edited. Its entries are read on first use.
type folder struct {
	id       string
	entries  map[string]treeEntry
	children map[string]*folder
	edited   bool
}

// Amend is Take for a caller who knows that only the given files have changed since Last, and nothing in .git or in the rules on
// ignoring and converting files. It reads those files itself, so its cost does not grow with the repo. storeDir is the folder of Store.
// convertsLineEnds says that git may store a file's line ends in another form.
func (c Capture) Amend(ctx context.Context, storeDir string, paths []string, convertsLineEnds bool) (Amendment, error) {
	root, err := os.OpenRoot(c.Dir)
	if err != nil || c.Last.Commit == "" {
		return Amendment{}, ErrNeedsTake
	}
	defer root.Close()
	a := &amender{Capture: c, storeDir: storeDir, root: root, objects: objectReader{repo: c.Store}}
	defer a.objects.close()

	top, err := a.topOf(ctx, c.Last.Head)
	if err != nil {
		return Amendment{}, err
	}
	committed, err := a.topOf(ctx, c.Last.Commit)
	if err != nil {
		return Amendment{}, err
	}
	if paths, err = a.withoutIgnored(ctx, paths, top, committed); err != nil {
		return Amendment{}, err
	}
	for _, name := range paths {
		entry, err := a.storeFile(name, convertsLineEnds)
		if err != nil {
			return Amendment{}, err
		}
		if err := a.put(ctx, top, name, entry); err != nil {
			return Amendment{}, err
		}
	}
	return a.commitTop(top, committed.id)
}

func (a *amender) topOf(ctx context.Context, commit string) (*folder, error) {
	_, data, err := a.objects.load(ctx, commit)
	line, _, _ := strings.Cut(string(data), "\n")
	return &folder{id: strings.TrimPrefix(line, "tree ")}, err
}

// open reads a folder's entries.
func (a *amender) open(ctx context.Context, f *folder) error {
	if f.entries != nil {
		return nil
	}
	f.entries = map[string]treeEntry{}
	f.children = map[string]*folder{}
	if f.id == "" {
		return nil
	}
	_, data, err := a.objects.load(ctx, f.id)
	if err != nil {
		return err
	}
	entries, err := parseTree(data, len(f.id)/2)
	for _, entry := range entries {
		f.entries[entry.name] = entry
	}
	return err
}

// walk returns the folders on the way to a file, starting with top, and the file's entry if it has one.
func (a *amender) walk(ctx context.Context, top *folder, name string) (way []*folder, entry treeEntry, err error) {
	current := top
	parts := strings.Split(name, "/")
	for _, part := range parts[:len(parts)-1] {
		if err := a.open(ctx, current); err != nil {
			return nil, entry, err
		}
		next, exists := current.entries[part]
		if exists && !next.isDir() {
			return nil, entry, ErrNeedsTake
		}
		if current.children[part] == nil {
			current.children[part] = &folder{id: next.id}
		}
		way = append(way, current)
		current = current.children[part]
	}
	if err := a.open(ctx, current); err != nil {
		return nil, entry, err
	}
	return append(way, current), current.entries[parts[len(parts)-1]], nil
}

// withoutIgnored leaves out the files that are in neither tree, and that are ignored or gone again.
func (a *amender) withoutIgnored(ctx context.Context, paths []string, trees ...*folder) ([]string, error) {
	var kept, unknown []string
	for _, name := range paths {
		known := false
		for _, top := range trees {
			_, entry, err := a.walk(ctx, top, name)
			if err != nil {
				return nil, err
			}
			if known = entry.id != ""; known {
				break
			}
		}
		if known {
			kept = append(kept, name)
		} else if _, err := a.root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			unknown = append(unknown, name)
		}
	}
	unknown, err := a.NotIgnored(ctx, unknown)
	return append(kept, unknown...), err
}

// NotIgnored returns those of some untracked files and folders that no rule ignores.
func (c Capture) NotIgnored(ctx context.Context, paths []string) ([]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	a := &attempt{Capture: c, trust: trustNothing}
	if err := a.openRepo(ctx); err != nil {
		return nil, err
	}
	if err := a.copyIgnoreRules(); err != nil {
		return nil, err
	}
	ignored, err := ignoredAmong(ctx, a.files, paths)
	return slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return ignored[name] }), err
}

// ignoredAmong returns the set of those paths that a repo's rules ignore.
func ignoredAmong(ctx context.Context, repo git.Git, paths []string) (map[string]bool, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	// The leading dot keeps git from taking a name that starts with a colon for a pattern.
	asked := strings.NewReader("./" + strings.Join(paths, "\x00./") + "\x00")
	var answer strings.Builder
	err := repo.Stream(ctx, asked, &answer, "check-ignore", "--no-index", "-z", "--stdin")
	// If nothing is ignored, git fails without a word.
	if refusal := git.Refusal(err); err != nil && (refusal == nil || refusal.Stderr != "") {
		return nil, err
	}
	ignored := map[string]bool{}
	for name := range strings.SplitSeq(answer.String(), "\x00") {
		ignored[strings.TrimPrefix(name, "./")] = true
	}
	return ignored, nil
}

// storeFile writes a file as a blob, and returns its entry. That is empty if the file is gone.
func (a *amender) storeFile(name string, convertsLineEnds bool) (treeEntry, error) {
	info, err := a.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return treeEntry{}, nil
	}
	if err != nil || !source.IsRealDir(filepath.Dir(filepath.Join(a.Dir, name))) {
		return treeEntry{}, ErrNeedsTake
	}
	entry := treeEntry{name: path.Base(name), id: "1"}
	var content bytes.Buffer
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		var target string
		target, err = a.root.Readlink(name)
		content.WriteString(target)
		entry.mode = "120000"
	case !info.Mode().IsRegular(), info.Mode()&0o400 == 0, info.Size() > maxAmendedBytes, hasOtherNames(info), screen(a.root, name, info) != "":
		return treeEntry{}, ErrNeedsTake
	default:
		_, err = disk.CopyPlain(&content, a.root.OpenFile, name, maxAmendedBytes)
		entry.mode = "100644"
		if info.Mode()&0o100 != 0 {
			entry.mode = "100755"
		}
	}
	converted := convertsLineEnds && bytes.Contains(content.Bytes(), []byte("\r\n"))
	unsafe := entry.isUnsafe() || slices.ContainsFunc(strings.Split(path.Dir(name), "/"), isUnsafeFolder)
	if err != nil || converted || unsafe || a.Masker.mask(content.Bytes()) || a.Masker.mask([]byte(name)) {
		return treeEntry{}, ErrNeedsTake
	}
	entry.id, err = a.write("blob", name, content.Bytes())
	return entry, err
}

func isUnsafeFolder(name string) bool {
	return name != "." && treeEntry{name: name, id: "1"}.isUnsafe()
}

// hasOtherNames reports whether a file has hard links, which change with it and get no event.
func hasOtherNames(info fs.FileInfo) bool { return disk.StatusOf(info).Links > 1 }

// put sets or, given the empty entry, removes a file.
func (a *amender) put(ctx context.Context, top *folder, name string, entry treeEntry) error {
	way, old, err := a.walk(ctx, top, name)
	if err != nil || old == entry {
		return err
	}
	if old.isDir() || old.mode == gitlink {
		return ErrNeedsTake
	}
	parent := way[len(way)-1]
	if entry.id == "" {
		delete(parent.entries, old.name)
	} else {
		parent.entries[entry.name] = entry
	}
	for _, f := range way {
		f.edited = true
	}
	return nil
}

// writeFolder stores an edited folder, and gives it its new id.
func (a *amender) writeFolder(f *folder, dir string) (err error) {
	for name, child := range f.children {
		if !child.edited {
			continue
		}
		if err := a.writeFolder(child, path.Join(dir, name)); err != nil {
			return err
		}
		f.entries[name] = treeEntry{mode: "40000", name: name, id: child.id}
		if len(child.entries) == 0 {
			delete(f.entries, name)
		}
	}
	f.id, err = a.write("tree", dir, encodeTree(slices.Collect(maps.Values(f.entries))))
	return err
}

// commitTop returns the snapshot that has top as its files. committedTree is the tree of Last.Commit.
func (a *amender) commitTop(top *folder, committedTree string) (Amendment, error) {
	taken := a.Last
	if !top.edited {
		return Amendment{Snapshot: taken}, nil
	}
	if err := a.writeFolder(top, ""); err != nil {
		return Amendment{}, err
	}
	taken.Head = taken.Commit
	taken.Screened = top.id != committedTree
	if !taken.Screened {
		return Amendment{Snapshot: taken}, nil
	}
	signature := fmt.Sprintf("Dispatch <dispatch@localhost> %d +0000", time.Now().Unix())
	commit := fmt.Appendf(nil, "tree %s\nparent %s\nauthor %s\ncommitter %[3]s\n\n%s\n", top.id, taken.Commit, signature, run.UncommittedSubject)
	var err error
	taken.Head, err = a.write("commit", "", commit)
	return Amendment{Snapshot: taken, Objects: a.written}, err
}

func (a *amender) write(kind, name string, data []byte) (string, error) {
	id, err := writeBytes(a.storeDir, a.Format, kind, data)
	a.written = append(a.written, id+" "+run.Headline(name, 1000))
	return id, err
}
