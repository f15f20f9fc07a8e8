package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// newRepo makes a repo with one commit below the user's home, and returns its path.
func (w *world) newRepo(name string, files map[string]string) string {
	w.t.Helper()
	for file, content := range files {
		w.write(filepath.Join("user", name, file), content)
	}
	dir := filepath.Join(w.dir, "user", name)
	w.git(dir, "init", "-q")
	w.git(dir, "add", ".")
	w.git(dir, "commit", "-qm", "Start")
	return dir
}

func (w *world) git(dir string, args ...string) string {
	w.t.Helper()
	cmd := w.command("git", args...)
	cmd.Dir = dir
	return w.must(cmd)
}

// fetched fetches a run's work into the sample repo, and returns a file of it.
func (w *world) fetched(id, file string) string {
	w.t.Helper()
	return w.git(w.repo, "show", strings.Fields(w.dispatch("fetch", id))[0]+":"+file)
}

// treeOf is the path of a run's worktree of the sample repo.
func (w *world) treeOf(id string) string {
	w.t.Helper()
	return w.home.Path(filepath.Join("spaces", w.log(id).SpaceID, "work", "app"))
}

// fingerprint changes with any name, mode, time or byte below dir.
func fingerprint(dir string) (string, error) {
	hash := sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		_, _ = fmt.Fprintln(hash, path, info.Mode(), info.ModTime().UnixNano(), string(content))
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// filesHolding lists the files below dir that contain text.
func filesHolding(dir, text string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
				paths = append(paths, path)
			}
		}
		return nil
	})
	return paths
}
