package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/platform/durable"
)

// IsTorn reports whether a power cut has emptied or zeroed one of the small files without which git does not recognize a
// bare repo. A repo that does not exist is not torn.
func IsTorn(gitDir string) bool {
	if _, err := os.Stat(gitDir); err != nil {
		return false
	}
	for _, name := range []string{"HEAD", "config", "objects/info/alternates"} {
		content, err := os.ReadFile(filepath.Join(gitDir, name))
		optional := name == "objects/info/alternates" && errors.Is(err, fs.ErrNotExist)
		if !optional && (len(content) == 0 || content[0] == 0) {
			return true
		}
	}
	return false
}

// Repair makes a torn mirror usable again, and reports whether it was torn.
func (s *Set) Repair(ctx context.Context, id ID) (bool, error) {
	if !IsTorn(s.gitDir(id)) {
		return false, nil
	}
	s.known.Delete(id.Key)
	return true, s.rewrite(ctx, id, s.gitDir(id), nil)
}

// RepairBare makes a torn repo that came from InitBare usable again.
func (s *Set) RepairBare(ctx context.Context, id ID, gitDir string) error {
	return s.rewrite(ctx, id, gitDir, []string{s.Objects(id)})
}

// rewrite deletes a bare repo's empty refs and objects, and writes its small files again. Losing those refs does no harm:
// saved work is found by its ids, no object is ever pruned, and a mirror pins a commit again when it is next needed.
func (s *Set) rewrite(ctx context.Context, id ID, gitDir string, alternates []string) error {
	err := filepath.Walk(gitDir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		isEmptyFile := info.Mode().IsRegular() && info.Size() == 0
		if !isEmptyFile || filepath.Base(path) == "packed-refs" {
			return nil
		}
		return os.Remove(path)
	})
	if err == nil {
		err = s.writeGitDir(ctx, id, gitDir, bareFiles(), alternates)
	}
	if err == nil {
		err = durable.SyncTree(gitDir)
	}
	if err != nil {
		return fmt.Errorf("repair %s: %w", gitDir, err)
	}
	return nil
}
