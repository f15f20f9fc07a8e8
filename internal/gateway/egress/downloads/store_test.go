package downloads

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, s *Store, url, body string) {
	t.Helper()
	reader := s.Record(url, Header{ETag: url}, io.NopCloser(strings.NewReader(body)))
	passed, err := io.ReadAll(reader)
	check(t, err)
	check(t, reader.Close())
	if string(passed) != body {
		t.Fatalf("%d bytes of %s were passed on, want %d", len(passed), url, len(body))
	}
}

// get returns nothing for a file that the store lacks.
func get(t *testing.T, s *Store, url string) string {
	t.Helper()
	file := s.Open(url)
	if file == nil {
		return ""
	}
	defer file.Close()
	body, err := io.ReadAll(file)
	check(t, err)
	if file.Header.ETag != url || file.Size != int64(len(body)) {
		t.Errorf("%s has the header %+v and the size %d", url, file.Header, file.Size)
	}
	return string(body)
}

func TestATornFileIsNeverServed(t *testing.T) {
	s := NewStore(t.TempDir(), 1<<20)
	put(t, s, "a", "the body")
	whole, err := os.ReadFile(s.path("a"))
	check(t, err)
	for _, torn := range [][]byte{nil, whole[:len(whole)-1], make([]byte, len(whole)), append(whole[:len(whole)-1:len(whole)-1], 0)} {
		check(t, os.WriteFile(s.path("a"), torn, 0o600))
		if got := get(t, s, "a"); got != "" {
			t.Errorf("got %q from a torn file", got)
		}
	}
	put(t, s, "a", "the body")
	if got := get(t, s, "a"); got != "the body" {
		t.Errorf("got %q after a new download", got)
	}
}

func TestABrokenDownloadLeavesNothing(t *testing.T) {
	s := NewStore(t.TempDir(), 1<<20)
	check(t, os.WriteFile(filepath.Join(s.dir, partialPrefix+"of-an-earlier-server"), nil, 0o600))
	reader := s.Record("a", Header{}, io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))))
	if _, err := io.ReadAll(reader); err == nil {
		t.Error("the reader was not told of the break")
	}
	check(t, reader.Close())
	left, err := os.ReadDir(s.dir)
	check(t, err)
	if len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestTheStoreKeepsWhatWasUsedLast(t *testing.T) {
	s := NewStore(t.TempDir(), 1<<20)
	body := strings.Repeat("x", 300<<10)
	for age, url := range []string{"c", "b", "a"} {
		put(t, s, url, body)
		check(t, os.Chtimes(s.path(url), time.Time{}, time.Now().Add(-time.Duration(age+1)*time.Hour)))
	}
	get(t, s, "a")
	s = NewStore(s.dir, s.limit)
	put(t, s, "d", body)
	for url, kept := range map[string]bool{"a": true, "b": false, "d": true} {
		if has := get(t, s, url) != ""; has != kept {
			t.Errorf("%s is kept: %v, want %v", url, has, kept)
		}
	}
	put(t, s, "huge", strings.Repeat("x", 2<<20))
	if get(t, s, "huge") != "" {
		t.Error("a file over the limit is kept")
	}
	put(t, s, "e", "small")
	check(t, s.Expire(time.Now().Add(time.Hour)))
	if get(t, s, "e") != "" {
		t.Error("an expired file is kept")
	}
}
