package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestWriteReplacesContentAndMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, test := range []struct {
		content string
		options Options
		mode    fs.FileMode
	}{
		{"the first, longer text", Options{ExactMode: 0o777}, 0o777},
		{"second", Options{Sync: true}, 0o600},
	} {
		if err := Write(path, []byte(test.content), test.options); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(path); string(got) != test.content {
			t.Errorf("the file holds %q, want %q", got, test.content)
		}
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		if runtime.GOOS != "windows" && info.Mode() != test.mode {
			t.Errorf("the mode is %v, want %v", info.Mode(), test.mode)
		}
	}
}

func TestWriteInStaysInsideTheRoot(t *testing.T) {
	inside, outside := t.TempDir(), t.TempDir()
	if err := os.Symlink(outside, filepath.Join(inside, "link")); err != nil {
		t.Skip(err)
	}
	root, err := os.OpenRoot(inside)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := WriteIn(root, filepath.Join("link", "file"), []byte("text"), Options{}); err == nil {
		t.Error("the write followed the link")
	}
	if entries, _ := os.ReadDir(outside); len(entries) != 0 {
		t.Errorf("wrote %v outside the root", entries)
	}
}
