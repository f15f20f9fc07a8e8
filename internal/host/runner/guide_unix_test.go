//go:build unix

package runner

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/worktree"
)

func TestAGuideIsAPlainFileOfTheTree(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	write := func(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }
	for want, place := range map[string]func(path string) error{
		"Run make.\nThen test.": func(path string) error { return write(path, "\uFEFFRun make.\r\nThen test.\r\n") },
		"for the rest …]":       func(path string) error { return write(path, strings.Repeat("long ", 20_000)) },
		"The other guide.":      func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"other guide.":          func(path string) error { return errors.Join(write(outside, "private"), os.Symlink(outside, path)) },
	} {
		tree := t.TempDir()
		if err := errors.Join(place(filepath.Join(tree, "AGENTS.md")), write(filepath.Join(tree, "CLAUDE.md"), "The other guide.")); err != nil {
			t.Fatal(err)
		}
		if got := describeRepo(worktree.Tree{Path: tree}).Guide; !strings.HasSuffix(got, want) || strings.HasPrefix(got, "\uFEFF") {
			t.Errorf("got %.100q, want %q", got, want)
		}
	}
}
