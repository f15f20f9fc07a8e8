// Package gitgate is the git remote named origin in a run's worktrees. It serves fetches from a private
// mirror of each upstream, and keeps each push in quarantine until it is permitted. The agent never
// holds a credential for the upstream.
package gitgate

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/keylock"
	"github.com/dispatch/dispatch/internal/platform/lfs"
)

// Prefix is the path at which a Gate must be mounted. The Gate expects to see it in each request.
const Prefix = "/git/"

const (
	// maxInFlight limits a run's open git requests, including pushes that are waiting for approval.
	maxInFlight   = 32
	maxFetchBytes = 16 << 20
	maxPushBytes  = 2 << 30

	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
)

// Repo names a worktree and its upstream.
type Repo struct {
	// Name is the worktree's path, relative to the work folder.
	Name string
	// Upstream is the real remote, as the function Upstream returns it. It is empty if there is none.
	Upstream string
}

// Config describes one run's gate.
type Config struct {
	Repos []Repo
	// Dir is the absolute path of a private folder for the mirrors. The caller removes it after Close.
	Dir string
	// Objects, if set, returns object folders of trusted repos that a mirror may borrow from. The agent
	// can read everything in them, and they must never lose an object.
	Objects func(repo string) []string
	// Access is called each time that the upstream is about to be contacted. It is asked for write access
	// only after Permit has returned nil. The agent sees its error.
	Access func(ctx context.Context, repo Repo, write bool) (Access, error)
	// Permit decides whether a push may go ahead, and may block until a human answers.
	// Its context ends if the agent's git disconnects. The agent sees its error.
	Permit func(ctx context.Context, push Push) error
	// Pushed, if set, is called once the upstream has accepted the whole of a permitted push.
	Pushed func(ctx context.Context, push Push)
	// Review, if set, may refuse a push before Permit is asked. The push adds the objects that are reachable
	// from tips and not from known, and the folder objects holds them all. Review returns the places
	// to look for the push's Git LFS objects. If it returns none, no LFS objects are sent.
	Review func(ctx context.Context, repo Repo, objects string, tips, known []string) ([]lfs.Source, error)
	// Refreshed, if set, is called with the mirror after each update from the upstream, before the agent can fetch what is new.
	Refreshed func(ctx context.Context, repo Repo, upstream git.Git) error
}

// Gate is an http.Handler for git's smart HTTP protocol. It limits the size of requests, but leaves authentication to its caller.
type Gate struct {
	config Config
	// mirrors holds a mirror for each Repo.Name.
	mirrors map[string]*mirror
	// slots is a semaphore, which holds an element for each request in flight.
	slots chan struct{}
}

// New returns a gate. It touches neither the disk nor an upstream before the first request.
func New(config Config) (*Gate, error) {
	if !filepath.IsAbs(config.Dir) || config.Access == nil || config.Permit == nil {
		return nil, errors.New("a git gate needs an absolute folder, Access and Permit")
	}
	g := &Gate{config: config, mirrors: map[string]*mirror{}, slots: make(chan struct{}, maxInFlight)}
	for _, repo := range config.Repos {
		g.mirrors[repo.Name] = &mirror{
			Repo:   repo,
			config: &g.config,
			dir:    filepath.Join(config.Dir, fileName(repo)+".git"),
			locks:  new(keylock.Locks),
		}
	}
	return g, nil
}

// fileName returns a short name for a repo's files that is safe in any path.
func fileName(repo Repo) string {
	sum := sha256.Sum256([]byte(repo.Name + "\x00" + repo.Upstream))
	return fmt.Sprintf("%x", sum[:8])
}

// Close waits until no request is left, and so until every Access has been released.
// Call it once, after the HTTP server has closed its connections.
func (g *Gate) Close() {
	for range maxInFlight {
		g.slots <- struct{}{}
	}
}

// route matches a request's path, and captures the repo's name and the endpoint.
var route = regexp.MustCompile(`^` + Prefix + `(.+)\.git/(info/refs|` + uploadPack + `|` + receivePack + `|` + lfsBatch + `|` + lfsObject + `)$`)

// ServeHTTP serves one request of git or git-lfs. It reports errors as 403, because a 401 would make git ask for a password.
func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	default:
		http.Error(w, fmt.Sprintf("this run has %d git requests open: wait for one to end", maxInFlight), http.StatusTooManyRequests)
		return
	}
	parts := route.FindStringSubmatch(r.URL.Path)
	if parts == nil || g.mirrors[parts[1]] == nil {
		http.Error(w, "this is not one of the run's repos: use the remote named origin", http.StatusNotFound)
		return
	}
	m := g.mirrors[parts[1]]
	action := r.Method + " " + parts[2]
	service := r.URL.Query().Get("service")
	w.Header().Set("Cache-Control", "no-cache")
	var err error
	switch {
	case m.Upstream == "":
		err = fmt.Errorf("%s has no upstream, so there is nothing to fetch from or push to: just commit, and the work is saved when the run ends", m.Name)
	case action == "GET info/refs" && slices.Contains([]string{uploadPack, receivePack}, service):
		err = m.advertise(w, r, service)
	case action == "POST "+uploadPack:
		err = m.serveFetch(w, r)
	case action == "POST "+receivePack:
		err = m.servePush(w, r)
	case action == "POST "+lfsBatch:
		err = serveLFSBatch(w, r)
	case action == "GET "+lfsObject:
		err = m.serveLFSObject(w, r)
	default:
		err = errors.New("only git's smart HTTP protocol is served here")
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
	}
}

// requestBody returns a request's body, decompressed. Reading fails beyond limit bytes.
func requestBody(w http.ResponseWriter, r *http.Request, limit int64) (io.Reader, error) {
	if r.Header.Get("Content-Encoding") != "gzip" {
		return http.MaxBytesReader(w, r.Body, limit), nil
	}
	body, err := gzip.NewReader(r.Body)
	if err != nil {
		return nil, fmt.Errorf("decompress the request: %w", err)
	}
	return http.MaxBytesReader(w, body, limit), nil
}

// flushWriter sends each write to the client at once.
type flushWriter struct{ http.ResponseWriter }

func (f flushWriter) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p)
	return n, errors.Join(err, http.NewResponseController(f.ResponseWriter).Flush())
}
