package git

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
)

var objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// OperationMarkers are the files and folders that a git folder has in the middle of a merge, a rebase or the like.
var OperationMarkers = []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"}

// IsID reports whether s is a full object id.
func IsID(s string) bool { return objectID.MatchString(s) }

// Format names the hash function that made an object id.
func Format(id string) string {
	if len(id) == 64 {
		return "sha256"
	}
	return "sha1"
}

// Refs returns the id of every ref, by its full name.
func (g Git) Refs(ctx context.Context) (map[string]string, error) {
	out, err := g.Output(ctx, "for-each-ref", "--format=%(objectname) %(refname)")
	refs := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		if id, name, ok := strings.Cut(line, " "); ok {
			refs[name] = id
		}
	}
	return refs, err
}

// IsAncestor reports whether descendant is commit or has it in its history. It is false if either is empty.
func (g Git) IsAncestor(ctx context.Context, commit, descendant string) (bool, error) {
	if commit == "" || descendant == "" {
		return false, nil
	}
	_, yes, err := g.Ask(ctx, "merge-base", "--is-ancestor", commit, descendant)
	return yes, err
}

// Count counts the commits that are reachable from tips but not from known. Empty ids are skipped.
func (g Git) Count(ctx context.Context, tips, known []string) (int, error) {
	var count strings.Builder
	if err := g.Stream(ctx, strings.NewReader(Revisions(tips, known)), &count, "rev-list", "--count", "--stdin"); err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(count.String()))
}

// Pack writes a thin pack of the objects that are reachable from tips but not from known. Each tip must be a commit,
// or a tag of one. Empty ids are skipped.
func (g Git) Pack(ctx context.Context, w io.Writer, tips, known []string) error {
	var wanted []string
	for _, id := range tips {
		if id != "" {
			// The second form makes git fail if the tip does not lead to a commit.
			wanted = append(wanted, id, id+"^{commit}")
		}
	}
	return g.Stream(ctx, strings.NewReader(Revisions(wanted, known)), w, "pack-objects", "--quiet", "--revs", "--thin", "--delta-base-offset", "--stdout")
}

// Transfer copies the objects that Pack selects into another repo. The receiver checks them all: see IndexPackArgs.
func (g Git) Transfer(ctx context.Context, to Git, tips, known []string) error {
	reader, writer := io.Pipe()
	packErr := make(chan error, 1)
	go func() {
		err := g.Pack(ctx, writer, tips, known)
		packErr <- errors.Join(err, writer.Close())
	}()
	receiveErr := to.Stream(ctx, reader, nil, IndexPackArgs()...)
	// Closing the pipe unblocks the sender if the receiver stopped early.
	closeErr := reader.Close()
	return errors.Join(receiveErr, closeErr, <-packErr)
}

// ClearLocks removes the lock files that a killed git left in gitDir, which is relative to root. No process may be
// using the repo. It never follows a symbolic link out of root, and it skips what it cannot read.
func ClearLocks(root, gitDir string) (err error) {
	dir, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	return fs.WalkDir(dir.FS(), gitDir, func(name string, entry fs.DirEntry, unreadable error) error {
		switch {
		case unreadable != nil:
			return fs.SkipDir
		case entry.IsDir() && name == path.Join(gitDir, "objects"):
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(name, ".lock"):
			return dir.Remove(name)
		}
		return nil
	})
}

// UnpackAll stores the objects of several packs, each of which may build on those before it. A single pack is checked as by IndexPackArgs.
// Several are joined, so that one process does it, and are not checked, since git's check refuses an object that comes twice: they must be Dispatch's own.
func (g Git) UnpackAll(ctx context.Context, packs [][]byte) error {
	// A pack is "PACK", its version and the number of its objects, of four bytes each, then the objects, and a checksum.
	const headerSize = 12
	sum := sha1.New()
	if first := packs[0]; len(first) > sha256.Size {
		if end := sha256.Sum256(first[:len(first)-sha256.Size]); bytes.HasSuffix(first, end[:]) {
			sum = sha256.New()
		}
	}
	var count uint32
	bodies := []io.Reader{nil}
	for _, pack := range packs {
		if len(pack) < headerSize+sum.Size() {
			return errors.New("a pack is cut short")
		}
		count += binary.BigEndian.Uint32(pack[8:])
		bodies = append(bodies, bytes.NewReader(pack[headerSize:len(pack)-sum.Size()]))
	}
	bodies[0] = bytes.NewReader(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), count))
	var joined bytes.Buffer
	if _, err := io.Copy(io.MultiWriter(&joined, sum), io.MultiReader(bodies...)); err != nil {
		return err
	}
	joined.Write(sum.Sum(nil))
	args := []string{"unpack-objects", "-q"}
	if len(packs) == 1 {
		args = append(args, strictFlag())
	}
	return g.Stream(ctx, &joined, nil, args...)
}
