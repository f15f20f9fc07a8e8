package worktree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// tokensFile, in a space's folder, holds a fingerprint of each token that its agents were given, apart from the gateway's.
const tokensFile = "tokens"

// NoteToken records a token that one of a space's agents is about to get, so that the space's saves mask it.
func (m *Manager) NoteToken(spaceID, token string) error {
	file, err := os.OpenFile(filepath.Join(m.root(spaceID), tokensFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("record the token's fingerprint: %w", err)
	}
	_, err = file.WriteString(mask.Fingerprint(token))
	return errors.Join(err, file.Close())
}

// Fingerprints returns a line for each token and secret that a space's agents have had.
func (m *Manager) Fingerprints(spaceID string) (string, error) {
	fingerprints, err := os.ReadFile(filepath.Join(m.root(spaceID), tokensFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the tokens' fingerprints: %w", err)
	}
	return string(fingerprints), nil
}

func (m *Manager) masker(spaceID string) (*snapshot.Masker, error) {
	fingerprints, err := m.Fingerprints(spaceID)
	return snapshot.NewMasker(fingerprints), err
}

// LastSaved returns the work of a space's last save on this host.
func (m *Manager) LastSaved(spaceID string) ([]run.Work, error) {
	if err := checkID(spaceID); err != nil {
		return nil, err
	}
	mf, _, err := readManifest(m.latestFile(spaceID))
	return mf.works(), err
}

// CopyLeftOut writes to w a file that was left out of work. It reads the file from the space's tree as it is now, and masks
// Dispatch's tokens in it.
func (m *Manager) CopyLeftOut(spaceID string, work run.Work, path string, w io.Writer) error {
	if err := checkID(spaceID); err != nil {
		return err
	}
	path = run.UnquotePath(path)
	shown := run.QuotePath(path)
	if !filepath.IsLocal(path) || !work.LeftOut.MayHave(shown) {
		return run.Invalidf("%s is not a file that was left out of %s: `dispatch show` lists those", shown, work.Name)
	}
	file, err := m.openInTree(spaceID, filepath.Join(work.Name, path))
	if errors.Is(err, fs.ErrNotExist) {
		return run.Invalidf("%s is no longer in the space's worktree", shown)
	}
	if err != nil {
		return run.Invalidf("%s cannot be read (%v): get it with `dispatch takeover`", shown, err)
	}
	defer file.Close()
	masker, err := m.masker(spaceID)
	if err != nil {
		return err
	}
	if _, err := masker.Copy(w, file); err != nil {
		return fmt.Errorf("copy %s: %w", shown, err)
	}
	return nil
}

// openInTree opens a regular file in a space's work folder. It follows no symlink out of that folder, and does not block if
// an agent has put a named pipe there.
func (m *Manager) openInTree(spaceID, name string) (*os.File, error) {
	work := filepath.Join(m.root(spaceID), workFolder)
	if !source.IsRealDir(work) {
		return nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(work)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	regular := err == nil && info.Mode().IsRegular()
	if !regular {
		return nil, errors.Join(errors.New("it is not a plain file"), file.Close())
	}
	return file, nil
}
