package idle

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestReleaseKeepsPagesThatWereWrittenTo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mapped")
	if err := os.WriteFile(path, bytes.Repeat([]byte("f"), os.Getpagesize()), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	// This is what a loader does with a program's relocated constants.
	page, err := syscall.Mmap(int(file.Fd()), 0, os.Getpagesize(), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Munmap(page) }()
	page[0] = 'w'
	if err := errors.Join(syscall.Mprotect(page, syscall.PROT_READ), release()); err != nil {
		t.Fatal(err)
	}
	if got := string(page[:2]); got != "wf" {
		t.Errorf("the page now starts with %q", got)
	}
}
