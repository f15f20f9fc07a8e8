package gitgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/lfs"
)

// The gate is a Git LFS server for downloads only. It takes no uploads, since nothing may leave before a push is
// permitted: it tells git-lfs that none is needed, and sends the objects of a permitted push itself.
const (
	lfsBatch  = "info/lfs/objects/batch"
	lfsObject = "info/lfs/object"

	lfsMediaType = "application/vnd.git-lfs+json"
	// lfsPushBatch is how many object ids go on one command line.
	lfsPushBatch = 500
)

var errNoLFS = errors.New("the server has no git-lfs: its owner should install that")

type lfsRequest struct {
	Operation string        `json:"operation"`
	Objects   []lfs.Pointer `json:"objects"`
}

type lfsResponse struct {
	Objects []lfsAnswer `json:"objects"`
}

type lfsAnswer struct {
	lfs.Pointer
	// Authenticated keeps git-lfs from asking for a password. It sends the run's token anyway.
	Authenticated bool                 `json:"authenticated"`
	Actions       map[string]lfsAction `json:"actions,omitempty"`
}

type lfsAction struct {
	Href string `json:"href"`
}

func serveLFSBatch(w http.ResponseWriter, r *http.Request) error {
	var request lfsRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxFetchBytes)).Decode(&request); err != nil {
		return fmt.Errorf("cannot read the Git LFS request: %w", err)
	}
	var response lfsResponse
	for _, pointer := range request.Objects {
		answer := lfsAnswer{Pointer: pointer, Authenticated: true}
		if request.Operation == "download" {
			query := url.Values{"oid": {pointer.OID}, "size": {strconv.FormatInt(pointer.Size, 10)}}
			href := url.URL{Scheme: "http", Host: r.Host, Path: strings.TrimSuffix(r.URL.Path, lfsBatch) + lfsObject, RawQuery: query.Encode()}
			answer.Actions = map[string]lfsAction{"download": {href.String()}}
		}
		response.Objects = append(response.Objects, answer)
	}
	w.Header().Set("Content-Type", lfsMediaType)
	_ = json.NewEncoder(w).Encode(response) // A client that has left needs no answer.
	return nil
}

func (s *stage) serveLFSObject(w http.ResponseWriter, r *http.Request) error {
	size, err := strconv.ParseInt(r.URL.Query().Get("size"), 10, 64)
	pointer := lfs.Pointer{OID: r.URL.Query().Get("oid"), Size: size}
	if err != nil || !pointer.Valid() {
		return errors.New("that is not the id and size of a Git LFS object")
	}
	if _, err := s.git().Commit(r.Context(), "HEAD"); err != nil { // there has been no fetch or push yet
		if err := s.refresh(r.Context(), copied); err != nil {
			return err
		}
	}
	// The object lands in the stage's store first, so that a failure can still be told.
	if err := s.downloadLFS(r.Context(), pointer, io.Discard); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeFile(w, r, s.lfsStore().Path(pointer))
	return nil
}

func (s *stage) lfsStore() lfs.Store { return lfs.Store{Dir: filepath.Join(s.dir, "lfs")} }

// downloadLFS writes an object of the upstream.
func (s *stage) downloadLFS(ctx context.Context, pointer lfs.Pointer, w io.Writer) error {
	if !lfs.Installed() {
		return errNoLFS
	}
	return s.reach(ctx, false, func(l link) error {
		args := append(l.lfsArgs(), "smudge")
		err := l.With("GIT_DIR="+s.dir, "GIT_LFS_SKIP_SMUDGE=0").Stream(ctx, strings.NewReader(pointer.String()), w, args...)
		return l.explain("the upstream did not give the Git LFS object "+pointer.OID, err)
	})
}

// lfsArgs start a git-lfs command for the upstream.
func (l link) lfsArgs() []string {
	args := []string{
		"-c", "remote.origin.url=" + l.url,
		"-c", "lfs.skipDownloadErrors=false", "-c", "lfs.fetchInclude=", "-c", "lfs.fetchExclude=", "-c", "lfs.locksVerify=false",
	}
	if l.guest {
		// The repo's .lfsconfig could name a path or an ssh address, which only the owner's runs may use.
		endpoint := strings.TrimSuffix(strings.TrimSuffix(l.url, "/"), ".git") + ".git/info/lfs"
		args = append(args, "-c", "lfs.url="+endpoint, "-c", "lfs.pushurl="+endpoint)
	}
	return append(args, "lfs")
}

// heldLFS has the LFS objects of a push until it is permitted.
func (h held) heldLFS() lfs.Store { return lfs.Store{Dir: filepath.Join(h.objects, "lfs")} }

// review has the push checked, and sets its LFS objects aside, so that those that are sent are those of the permitted commits.
func (h held) review(ctx context.Context) ([]lfs.File, error) {
	var tips []string
	for _, u := range h.updates {
		if !u.Deleted {
			tips = append(tips, u.New)
		}
	}
	if h.config.Review == nil || len(tips) == 0 {
		return nil, nil
	}
	refs, err := h.git().Refs(ctx)
	if err != nil {
		return nil, err
	}
	known := slices.Collect(maps.Values(refs))
	sources, err := h.config.Review(ctx, h.Repo, h.objects, tips, known)
	if err != nil || len(sources) == 0 {
		return nil, err
	}
	files, err := lfs.Added(ctx, h.view(h.git()), tips, known)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	if !lfs.Installed() {
		return nil, fmt.Errorf("the push has Git LFS files, and %w", errNoLFS)
	}
	fromUpstream := func(p lfs.Pointer, w io.Writer) error { return h.downloadLFS(ctx, p, w) }
	missing, err := h.heldLFS().Collect(files, append(sources, fromUpstream)...)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("the push has Git LFS pointers whose objects are neither in the worktree nor in the upstream: %s. "+
			"Commit those files again from their content", lfs.Names(missing))
	}
	return files, nil
}

// uploadLFS sends objects that review has set aside.
func (h held) uploadLFS(ctx context.Context, l link, files []lfs.File) error {
	for _, file := range files {
		target := h.lfsStore().Path(file.Pointer)
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		if err := os.Link(h.heldLFS().Path(file.Pointer), target); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	for batch := range slices.Chunk(files, lfsPushBatch) {
		args := append(l.lfsArgs(), "push", "--object-id", "origin")
		for _, file := range batch {
			args = append(args, file.OID)
		}
		if err := l.With("GIT_DIR="+h.dir).Run(ctx, args...); err != nil {
			return l.explain("the push was permitted, but the upstream did not take its Git LFS objects, so no ref was changed", err)
		}
	}
	return nil
}
