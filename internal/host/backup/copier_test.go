package backup

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"
)

// repacking is a repo whose old pack gives way to a new one just as it is opened.
type repacking struct{ files fstest.MapFS }

func (r repacking) Open(name string) (fs.File, error) {
	if name == "space/a.git/objects/pack/old.pack" {
		delete(r.files, name)
		r.files["space/a.git/objects/pack/new.pack"] = &fstest.MapFile{}
	}
	return r.files.Open(name)
}

func TestWhatRefersComesFirstAndARepackLosesNothing(t *testing.T) {
	want := []string{"space/latest.json", "space/a.git/refs/head", "space/a.git/packed-refs", "space/a.git/objects/ff/loose"}
	files := fstest.MapFS{"space/socket": {Mode: fs.ModeSocket}, "space/a.git/refs/head.lock": {}, "space/a.git/objects/pack/old.pack": {}}
	for _, name := range want {
		files[name] = &fstest.MapFile{}
	}
	var archive bytes.Buffer
	if err := (copier{tar.NewWriter(&archive), repacking{files}}).addAll(t.Context(), "space", "absent"); err != nil {
		t.Fatal(err)
	}
	var got []string
	reader := tar.NewReader(&archive)
	for header, err := reader.Next(); err == nil; header, err = reader.Next() {
		if header.Typeflag == tar.TypeReg {
			got = append(got, header.Name)
		}
	}
	if !slices.Equal(got, append(want, "space/a.git/objects/pack/new.pack")) {
		t.Errorf("the archive holds %q", got)
	}
}
