package filter

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
)

// cleanTimeout bounds one run of the user's command, which may be waiting for a passphrase.
const cleanTimeout = time.Minute

// cosmetic matches the names of well-known filters that only tidy a file. If the user has not set such a filter up, the file
// is committed as it is, as their git would do. Any other filter may be there to encrypt, so a file that needs one is left
// out rather than saved in the clear.
var cosmetic = regexp.MustCompile(`(?i)strip|jupy|notebook|ipynb|^nb|fmt|format|prettier|indent|tabs|space|trim|keyword|^rcs`)

// driverFor returns the filter to apply to a path, or "" for none, given its filter attribute in the base and in a commit.
// The base wins, so that an agent cannot turn a filter off by editing .gitattributes.
func (r *Rewriter) driverFor(inBase, inCommit string) string {
	configured := func(name string) bool {
		return name != "" && (r.Drivers[name] != (gitconfig.Driver{}) || slices.Contains(strings.Split(r.Settings.Filters, "\n"), name))
	}
	switch {
	case configured(inBase):
		return inBase
	case inBase != "" && inBase != lfsDriver && !cosmetic.MatchString(inBase):
		return inBase
	case configured(inCommit) || inCommit == lfsDriver:
		return inCommit
	}
	return ""
}

// filterError says why one file cannot be filtered. That file is left out, and the rewrite goes on.
type filterError string

func (e filterError) Error() string { return string(e) }

// clean returns the blob that the user's git would store for a file.
func (r *Rewriter) clean(ctx context.Context, driver string, f file) (string, error) {
	key := memoKey(driver, f)
	if done, ok := r.results[key]; ok {
		return done.blob, done.err
	}
	var blob string
	var err error
	if driver == lfsDriver {
		blob, err = r.toPointer(ctx, f)
	} else {
		blob, err = r.cleanOnce(ctx, driver, f)
	}
	r.results[key] = result{blob, err}
	return blob, err
}

func memoKey(driver string, f file) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(driver+"\x00"+f.blob+"\x00"+f.path)))
}

// cleanOnce runs a filter, unless an earlier save has its result. A filter that encrypts may give different bytes each time,
// which would otherwise make an unchanged file look changed.
func (r *Rewriter) cleanOnce(ctx context.Context, driver string, f file) (string, error) {
	key := memoKey(driver, f)
	if blob := r.Cleaned[key]; blob != "" {
		_, exists, err := r.repo.Ask(ctx, "cat-file", "-e", blob)
		if err != nil {
			return blob, err
		}
		if exists {
			return blob, nil
		}
	}
	blob, err := r.runDriver(ctx, driver, f)
	if err == nil {
		r.Cleaned[key] = blob
	}
	return blob, err
}

// inCheckout is put before a filter's command, to run it as the user's git would: in their checkout, where it finds its
// keys.
const inCheckout = "unset $(git rev-parse --local-env-vars)\ncd \"$DISPATCH_CHECKOUT\" || exit 1\n"

// runDriver filters one file, and returns the new blob. It has git run the command, so that both of git's filter protocols
// work. The content goes through stdin, so the command never sees a folder that an agent can write to.
func (r *Rewriter) runDriver(ctx context.Context, name string, f file) (string, error) {
	driver := r.Drivers[name]
	if driver == (gitconfig.Driver{}) {
		return "", filterError(fmt.Sprintf("the git filter %q is not set up in the source, and may be there to encrypt it: set it up in a checkout", name))
	}
	if r.filterDir == "" {
		dir, err := r.NewRepo(ctx)
		if err != nil {
			return "", err
		}
		rule := "* filter=dispatch -text -ident -working-tree-encoding\n"
		if err := (gitconfig.Settings{Attributes: rule}).WriteAttributes(dir); err != nil {
			return "", err
		}
		r.filterDir = dir
	}
	command := "filter.dispatch.clean=" + inCheckout + driver.Clean
	if driver.Process != "" {
		command = "filter.dispatch.process=" + inCheckout + driver.Process
	}
	content, err := os.CreateTemp(r.filterDir, "content")
	if err != nil {
		return "", err
	}
	defer os.Remove(content.Name())
	defer content.Close()
	if err := r.repo.Stream(ctx, nil, content, "cat-file", "blob", f.blob); err != nil {
		return "", err
	}
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return "", err
	}

	limited, cancel := context.WithTimeout(ctx, cleanTimeout)
	defer cancel()
	var blob strings.Builder
	repo := git.User(r.filterDir).With("GIT_DIR=.", "GIT_OBJECT_DIRECTORY="+filepath.Join(r.gitDir, "objects"), "DISPATCH_CHECKOUT="+r.Checkout)
	err = repo.Stream(limited, content, &blob, "-c", command, "-c", "filter.dispatch.required=true", "hash-object", "-w", "--stdin", "--path="+f.path)
	// Git's message is not passed on: it repeats the command, which may hold a password.
	switch {
	case err == nil:
		return strings.TrimSpace(blob.String()), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case limited.Err() != nil:
		return "", filterError(fmt.Sprintf("the git filter %q took over %s", name, cleanTimeout))
	}
	return "", filterError(fmt.Sprintf("the git filter %q failed: see that `git add` takes such a file in the checkout", name))
}

// isPointer reports whether a blob is an LFS pointer or is empty. LFS leaves both as they are.
func (r *Rewriter) isPointer(ctx context.Context, blob string) (bool, error) {
	if answer, ok := r.pointers[blob]; ok {
		return answer, nil
	}
	out, err := r.repo.Output(ctx, "cat-file", "-s", blob)
	if err != nil {
		return false, err
	}
	r.pointers[blob] = false
	if size, _ := strconv.ParseInt(out, 10, 64); size <= lfs.MaxPointerBytes {
		text, err := r.repo.Output(ctx, "cat-file", "blob", blob)
		if err != nil {
			return false, err
		}
		_, parsed := lfs.Parse(text)
		r.pointers[blob] = parsed || size == 0
	}
	return r.pointers[blob], nil
}

// toPointer moves the content of a file that was committed without LFS into r.LFS, and returns the blob of its pointer.
func (r *Rewriter) toPointer(ctx context.Context, f file) (string, error) {
	pointer, err := r.LFS.Add("", func(w io.Writer) error { return r.repo.Stream(ctx, nil, w, "cat-file", "blob", f.blob) })
	if err != nil {
		return "", err
	}
	return r.feed(ctx, pointer.String(), "hash-object", "-w", "--stdin")
}
