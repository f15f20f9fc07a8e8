// Package gitgate is the origin of a run's worktrees. It serves fetches from a private copy of
// each upstream, and holds each push aside until it is permitted.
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

// Prefix is the path at which a Gate is mounted. It must not be stripped.
const Prefix = "/git/"

const (
	// maxInFlight bounds a run's open requests, which include pushes that wait for an answer.
	maxInFlight   = 32
	maxFetchBytes = 16 << 20
	maxPushBytes  = 2 << 30

	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
)

// Repo is one worktree's origin.
type Repo struct {
	// Name is the worktree's path from the work folder.
	Name string
	// Upstream is what the function Upstream returned.
	Upstream string
}

// Config is one run's gate.
type Config struct {
	Repos []Repo
	// Dir is a private folder, with an absolute path. The caller removes it after Close.
	Dir string
	// Objects may name the object folders of trusted repos to borrow from. The agent can read all
	// that they hold, and they must never drop an object.
	Objects func(repo string) []string
	// Access is called each time the upstream is about to be reached, and for writing only once
	// Permit has returned nil. The agent sees its error.
	Access func(ctx context.Context, repo Repo, write bool) (Access, error)
	// Permit may block. Its context ends if the agent's git leaves, and the agent sees its error.
	Permit func(ctx context.Context, push Push) error
	// Pushed, if set, is called once the upstream has taken all of a permitted push.
	Pushed func(ctx context.Context, push Push)
	// Review, if set, may refuse a push before anyone is asked. The push adds what tips reach and known do not, and the
	// folder objects has all of that. Review returns where to look for the push's Git LFS objects; with nowhere, none is sent.
	Review func(ctx context.Context, repo Repo, objects string, tips, known []string) ([]lfs.Source, error)
	// Refreshed, if set, is shown the gate's copy of an upstream before the agent gets anything new from it.
	Refreshed func(ctx context.Context, repo Repo, upstream git.Git) error
}

// Gate speaks git's smart HTTP protocol. It checks no token, and bounds request bodies itself.
type Gate struct {
	config Config
	stages map[string]*stage
	// slots holds an element for each request in flight.
	slots chan struct{}
}

// New returns a gate. It touches neither the disk nor an upstream before the first request.
func New(config Config) (*Gate, error) {
	if !filepath.IsAbs(config.Dir) || config.Access == nil || config.Permit == nil {
		return nil, errors.New("a git gate needs an absolute folder, Access and Permit")
	}
	g := &Gate{config: config, stages: map[string]*stage{}, slots: make(chan struct{}, maxInFlight)}
	for _, repo := range config.Repos {
		g.stages[repo.Name] = &stage{Repo: repo, config: &g.config, dir: filepath.Join(config.Dir, fileName(repo)+".git"), turns: new(keylock.Locks)}
	}
	return g, nil
}

func fileName(repo Repo) string {
	sum := sha256.Sum256([]byte(repo.Name + "\x00" + repo.Upstream))
	return fmt.Sprintf("%x", sum[:8])
}

// Close returns once no request is left, so that every Access has been released. Call it once,
// after the HTTP server has closed its connections.
func (g *Gate) Close() {
	for range maxInFlight {
		g.slots <- struct{}{}
	}
}

var route = regexp.MustCompile(`^` + Prefix + `(.+)\.git/(info/refs|` + uploadPack + `|` + receivePack + `|` + lfsBatch + `|` + lfsObject + `)$`)

// ServeHTTP never answers 401, which would make git ask for a password.
func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	default:
		http.Error(w, fmt.Sprintf("this run has %d git requests open: wait for one to end", maxInFlight), http.StatusTooManyRequests)
		return
	}
	parts := route.FindStringSubmatch(r.URL.Path)
	if parts == nil || g.stages[parts[1]] == nil {
		http.Error(w, "this is not one of the run's repos: use the remote named origin", http.StatusNotFound)
		return
	}
	s, action, service := g.stages[parts[1]], r.Method+" "+parts[2], r.URL.Query().Get("service")
	w.Header().Set("Cache-Control", "no-cache")
	var err error
	switch {
	case s.Upstream == "":
		err = fmt.Errorf("%s has no upstream, so there is nothing to fetch from or push to: just commit, and the work is saved when the run ends", s.Name)
	case action == "GET info/refs" && slices.Contains([]string{uploadPack, receivePack}, service):
		err = s.advertise(w, r, service)
	case action == "POST "+uploadPack:
		err = s.serveFetch(w, r)
	case action == "POST "+receivePack:
		err = s.servePush(w, r)
	case action == "POST "+lfsBatch:
		err = serveLFSBatch(w, r)
	case action == "GET "+lfsObject:
		err = s.serveLFSObject(w, r)
	default:
		err = errors.New("only git's smart HTTP protocol is served here")
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
	}
}

// requestBody returns a request's body, unpacked, up to a limit.
func requestBody(w http.ResponseWriter, r *http.Request, limit int64) (io.Reader, error) {
	body := r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return http.MaxBytesReader(w, body, limit), nil
}

// flushing sends each write at once.
type flushing struct{ http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p)
	return n, errors.Join(err, http.NewResponseController(f.ResponseWriter).Flush())
}
