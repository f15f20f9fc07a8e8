package runenv

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/mask"
)

// maxScrubBytes is the size of the largest file that Scrub reads.
const maxScrubBytes = 256 << 20

// Scrub masks secrets in the files of an agent's home that have changed since a time. An agent's own record of its session is there,
// with all that its commands printed, and the space's next run may be somebody else's. No process of the agent may be left.
func Scrub(home string, since time.Time, secrets map[string]string) error {
	if len(secrets) == 0 {
		return nil
	}
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()

	masker := mask.New(slices.Collect(maps.Values(secrets)))
	var failures []error
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = scrubFile(root, name, since, masker)
		}
		failures = append(failures, err)
		return nil
	})
	return errors.Join(append(failures, err)...)
}

func scrubFile(root *os.Root, name string, since time.Time, masker mask.Masker) error {
	info, err := root.Lstat(name)
	if err != nil || info.ModTime().Before(since) || info.Size() > maxScrubBytes {
		return err
	}
	content, err := root.ReadFile(name)
	if err != nil {
		return err
	}
	content, changed := masker.File(content)
	if !changed {
		return nil
	}
	// The file is replaced whole, so that a crash cannot cut a session short.
	temporary := path.Join(path.Dir(name), "."+rand.Text())
	if err := root.WriteFile(temporary, content, info.Mode().Perm()); err != nil {
		return errors.Join(err, root.Remove(temporary))
	}
	return root.Rename(temporary, name)
}
