package trash_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/dispatch/dispatch/internal/worktree/trash"
)

func TestTheNextOpenFinishesTheJob(t *testing.T) {
	dir, space, outside := t.TempDir(), filepath.Join(t.TempDir(), "space"), t.TempDir()
	cache, kept := filepath.Join(space, "mod", "cache"), filepath.Join(outside, "kept")
	bin, err := trash.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	_, err = bin.Scratch()
	bin.Close()
	err = errors.Join(err, os.MkdirAll(cache, 0o700), os.WriteFile(kept, nil, 0o600), os.Symlink(outside, cache+"/link"),
		os.Chmod(cache, 0o500), os.Chmod(filepath.Dir(cache), 0), bin.Discard(space), bin.Discard(space))
	if err != nil {
		t.Fatal(err)
	}
	if bin, err = trash.Open(dir); err != nil {
		t.Fatal(err)
	}
	bin.Wait()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left in the bin: %v, %v", left, err)
	}
	if _, err := os.Stat(kept); err != nil {
		t.Errorf("deletion followed a link: %v", err)
	}
}
