package disk

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestWrittenSinceCountsOnlyLaterFilesAndEachOnce(t *testing.T) {
	dir := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	write := func(name string, mebibytes int64) *os.File {
		file, err := os.Create(filepath.Join(dir, name))
		check(err)
		t.Cleanup(func() { _ = file.Close() })
		_, err = io.CopyN(file, rand.Reader, mebibytes<<20)
		check(err)
		return file
	}
	info, err := write("checked out", 8).Stat()
	check(err)
	since := StatusOf(info).Changed.Add(time.Nanosecond)
	time.Sleep(timestampResolution(StatusOf(info).Changed))

	write("linked", 2)
	check(os.Link(filepath.Join(dir, "linked"), filepath.Join(dir, "other name")))
	write("unpacked", 3)
	check(os.Chtimes(filepath.Join(dir, "unpacked"), time.Unix(1, 0), time.Unix(1, 0)))
	check(write("sparse", 0).Truncate(1 << 30))
	write("unlinked", 1)
	check(os.Remove(filepath.Join(dir, "unlinked")))

	writes, err := WrittenSince(t.Context(), dir, since, os.Getpid())
	check(err)
	if writes.Bytes>>20 != 6 || writes.Largest != "unpacked" {
		t.Errorf("got %+v, want 6 MiB, the largest being unpacked", writes)
	}
}
