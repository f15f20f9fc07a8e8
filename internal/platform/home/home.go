// Package home manages Dispatch's data folder: where it is, which server has locked it, and how a client finds that server.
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

// Lock creates the folder if needed, makes it private, and locks it for this process.
// It removes the announcement of any earlier server.
func (d Dir) Lock(ctx context.Context) (unlock func() error, err error) {
	if err := d.Create(); err != nil {
		return nil, err
	}
	// The lock may be taken for a moment by a client that calls Held, or by a server that is exiting.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := flock.New(d.Path("lock"))
	_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another dispatchd is already using the data folder %s: stop it with `dispatch down`, or set DISPATCH_HOME to another folder", d)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	if err := os.Chmod(string(d), 0o700); err != nil {
		return nil, errors.Join(fmt.Errorf("make the data folder private: %w", err), lock.Unlock())
	}
	if err := d.Withdraw(); err != nil {
		return nil, errors.Join(fmt.Errorf("remove an earlier server's address: %w", err), lock.Unlock())
	}
	return lock.Unlock, nil
}

// Held reports whether a server has locked the folder. That server may still be starting.
func (d Dir) Held() bool {
	lock := flock.New(d.Path("lock"), flock.SetFlag(os.O_RDONLY))
	acquired, err := lock.TryRLock()
	if err != nil {
		return false
	}
	if acquired {
		_ = lock.Unlock()
	}
	return !acquired
}

// Keep returns the text of a small private file in the folder. If the file is missing or empty,
// it first stores the result of generate there.
func (d Dir) Keep(name string, generate func() string) (string, error) {
	data, err := os.ReadFile(d.Path(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if text := strings.TrimSpace(string(data)); text != "" {
		return text, nil
	}
	text := generate()
	return text, durable.WriteFile(d.Path(name), []byte(text+"\n"))
}

// Token returns the API token of the server's owner, which is created at its first use.
func (d Dir) Token() (string, error) { return d.Keep("token", rand.Text) }

// Server says where the folder's server listens.
type Server struct {
	URL string `json:"url"`
	PID int    `json:"pid"`
}

const serverFile = "server.json"

// Announce publishes the server's address in the folder, which tells clients that it is ready.
func (d Dir) Announce(server Server) error {
	data, err := json.Marshal(server)
	if err != nil {
		return err
	}
	return atomicfile.Write(d.Path(serverFile), data, atomicfile.Options{})
}

// Withdraw removes what Announce published.
func (d Dir) Withdraw() error { return os.RemoveAll(d.Path(serverFile)) }

// Server returns what the running server announced. The announcement of a server that has died is ignored,
// because another program may be listening on its port by now, and would be sent the owner's token.
func (d Dir) Server() (server Server, ok bool) {
	data, err := os.ReadFile(d.Path(serverFile))
	if err != nil {
		return Server{}, false
	}
	if !d.Held() {
		return Server{}, false
	}
	if err := json.Unmarshal(data, &server); err != nil {
		return Server{}, false
	}
	return server, true
}

// Program returns the path of one of Dispatch's programs, which are installed side by side.
func Program(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("find this program: %w", err)
	}
	self, err = filepath.EvalSymlinks(self)
	if err != nil {
		return "", fmt.Errorf("find this program: %w", err)
	}
	path := filepath.Join(filepath.Dir(self), name+proc.Suffix)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is missing beside %s: run `make build` or `make install` again", name, self)
	}
	return path, nil
}
