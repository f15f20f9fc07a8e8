// Package home is the data folder: where it is, who holds it, and how a client finds its server.
package home

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/dispatch/dispatch/internal/platform/atomicfile"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/proc"
)

// Dir is the absolute path of a data folder.
type Dir string

// Find returns the folder at path, or the user's default one. It need not exist yet.
func Find(path string) (Dir, error) {
	if path == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w: set DISPATCH_HOME to a data folder", err)
		}
		path = filepath.Join(user, ".local", "share", "dispatch")
	}
	path, err := filepath.Abs(path)
	return Dir(path), err
}

// Path names a file in the folder.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Create makes the folder if it is missing.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return fmt.Errorf("%w: set DISPATCH_HOME to a folder that you can write", err)
	}
	return nil
}

// Lock creates the folder, for its owner's eyes only, and claims it for this process.
func (d Dir) Lock(ctx context.Context) (unlock func() error, err error) {
	if err := d.Create(); err != nil {
		return nil, err
	}
	// A moment's patience rides out a client's look at the lock, and a server that is just exiting.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := flock.New(d.Path("lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another dispatchd is already using the data folder %s: stop it with `dispatch down`, or set DISPATCH_HOME to another folder", d)
	} else if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	if err := errors.Join(os.Chmod(string(d), 0o700), d.Withdraw()); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock.Unlock, nil
}

// Held reports whether a server has the folder, ready or not.
func (d Dir) Held() bool {
	lock := flock.New(d.Path("lock"), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if free {
		_ = lock.Unlock()
	}
	return !free && err == nil
}

// Keep returns the content of a small private file, which is first made from fresh if it is missing.
func (d Dir) Keep(name string, fresh func() string) (string, error) {
	data, err := os.ReadFile(d.Path(name))
	if text := strings.TrimSpace(string(data)); text != "" || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return text, err
	}
	text := fresh()
	return text, durable.WriteFile(d.Path(name), []byte(text+"\n"))
}

// Token returns the owner's token.
func (d Dir) Token() (string, error) { return d.Keep("token", rand.Text) }

// Server says where the folder's server listens.
type Server struct {
	URL string `json:"url"`
	PID int    `json:"pid"`
}

const serverFile = "server.json"

// Announce tells clients that the server is ready.
func (d Dir) Announce(server Server) error {
	data, err := json.Marshal(server)
	if err != nil {
		return err
	}
	return atomicfile.Write(d.Path(serverFile), data, atomicfile.Options{})
}

// Withdraw takes the announcement back.
func (d Dir) Withdraw() error { return os.RemoveAll(d.Path(serverFile)) }

// Server returns the announcement of a server that is still alive. A dead one's port may be a stranger's by now.
func (d Dir) Server() (server Server, ok bool) {
	data, err := os.ReadFile(d.Path(serverFile))
	return server, err == nil && d.Held() && json.Unmarshal(data, &server) == nil
}

// Program returns the path of one of Dispatch's programs, which are installed side by side.
func Program(name string) (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), name+proc.Suffix)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is missing beside %s: run `make build` or `make install` again", name, self)
	}
	return path, nil
}
