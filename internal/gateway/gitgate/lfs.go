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

// The gate is a Git LFS server for downloads only. Nothing may leave before a push is permitted, so it tells
// git-lfs that no upload is needed, and later uploads the objects of a permitted push itself.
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
	Objects []lfsBatchObject `json:"objects"`
}

type lfsBatchObject struct {
	lfs.Pointer
	// Authenticated keeps git-lfs from asking for a password. It sends the run's token anyway.
	Authenticated bool                 `json:"authenticated"`
	Actions       map[string]lfsAction `json:"actions,omitempty"`
}

type lfsAction struct {
	Href string `json:"href"`
}

// serveLFSBatch answers the Git LFS batch API. A download gets a link to serveLFSObject. An upload gets
// no action, which git-lfs takes to mean that the server already has the object.
func serveLFSBatch(w http.ResponseWriter, r *http.Request) error {
	var request lfsRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxFetchBytes)).Decode(&request); err != nil {
		return fmt.Errorf("cannot read the Git LFS request: %w", err)
	}
	var response lfsResponse
	for _, pointer := range request.Objects {
		answer := lfsBatchObject{Pointer: pointer, Authenticated: true}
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

// pointerInQuery reads the object that a download link names.
func pointerInQuery(query url.Values) (lfs.Pointer, bool) {
	size, err := strconv.ParseInt(query.Get("size"), 10, 64)
	if err != nil {
		return lfs.Pointer{}, false
	}
	pointer := lfs.Pointer{OID: query.Get("oid"), Size: size}
	return pointer, pointer.Valid()
}

// serveLFSObject downloads one object from the upstream, and sends it to the agent.
func (m *mirror) serveLFSObject(w http.ResponseWriter, r *http.Request) error {
	pointer, ok := pointerInQuery(r.URL.Query())
	if !ok {
		return errors.New("that is not the id and size of a Git LFS object")
	}
	if _, err := m.git().Commit(r.Context(), "HEAD"); err != nil {
		// The mirror does not exist yet, because there has been no fetch or push.
		if err := m.refresh(r.Context(), mirroredRefs); err != nil {
			return err
		}
	}
	// The object is downloaded into the mirror's store before the response starts, so that a failure can still be reported.
	if err := m.downloadLFS(r.Context(), pointer, io.Discard); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeFile(w, r, m.lfsStore().Path(pointer))
	return nil
}

func (m *mirror) lfsStore() lfs.Store { return lfs.Store{Dir: filepath.Join(m.dir, "lfs")} }

// downloadLFS writes an object's content to w. It first downloads the object into the mirror's store, unless it is there.
func (m *mirror) downloadLFS(ctx context.Context, pointer lfs.Pointer, w io.Writer) error {
	if !lfs.Installed() {
		return errNoLFS
	}
	return m.withRemote(ctx, false, func(upstream remote) error {
		args := append(upstream.lfsArgs(), "smudge")
		err := upstream.With("GIT_DIR="+m.dir, "GIT_LFS_SKIP_SMUDGE=0").Stream(ctx, strings.NewReader(pointer.String()), w, args...)
		return upstream.describeError("the upstream did not give the Git LFS object "+pointer.OID, err)
	})
}

// lfsArgs returns the arguments for git that start a git-lfs command against the upstream.
func (r remote) lfsArgs() []string {
	args := []string{
		"-c", "remote.origin.url=" + r.url,
		"-c", "lfs.skipDownloadErrors=false", "-c", "lfs.fetchInclude=", "-c", "lfs.fetchExclude=", "-c", "lfs.locksVerify=false",
	}
	if r.guest {
		// The repo's .lfsconfig could name a path or an ssh address, which only the owner's runs may use.
		endpoint := strings.TrimSuffix(strings.TrimSuffix(r.url, "/"), ".git") + ".git/info/lfs"
		args = append(args, "-c", "lfs.url="+endpoint, "-c", "lfs.pushurl="+endpoint)
	}
	return append(args, "lfs")
}

// quarantinedLFS is the store that holds the LFS objects of a push until it is permitted.
func (p pendingPush) quarantinedLFS() lfs.Store {
	return lfs.Store{Dir: filepath.Join(p.objects, "lfs")}
}

// review calls Config.Review, and returns the LFS files that the push adds. It copies their objects into quarantine
// before permission is asked, so that the agent cannot change them while the push waits.
func (p pendingPush) review(ctx context.Context) ([]lfs.File, error) {
	var tips []string
	for _, update := range p.updates {
		if !update.Deleted {
			tips = append(tips, update.New)
		}
	}
	if p.config.Review == nil || len(tips) == 0 {
		return nil, nil
	}
	refs, err := p.git().Refs(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the upstream's refs: %w", err)
	}
	known := slices.Collect(maps.Values(refs))
	sources, err := p.config.Review(ctx, p.Repo, p.objects, tips, known)
	if err != nil {
		return nil, err
	}
	if len(sources) == 0 {
		return nil, nil
	}
	files, err := lfs.Added(ctx, p.withObjects(p.git()), tips, known)
	if err != nil {
		return nil, fmt.Errorf("find the push's Git LFS files: %w", err)
	}
	if len(files) == 0 {
		return nil, nil
	}
	if !lfs.Installed() {
		return nil, fmt.Errorf("the push has Git LFS files, and %w", errNoLFS)
	}
	fromUpstream := func(pointer lfs.Pointer, w io.Writer) error { return p.downloadLFS(ctx, pointer, w) }
	missing, err := p.quarantinedLFS().Collect(files, append(sources, fromUpstream)...)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("the push has Git LFS pointers whose objects are neither in the worktree nor in the upstream: %s. "+
			"Commit those files again from their content", lfs.Names(missing))
	}
	return files, nil
}

// uploadLFS links the objects that review has quarantined into the mirror's store, and pushes them from there.
func (p pendingPush) uploadLFS(ctx context.Context, upstream remote, files []lfs.File) error {
	for _, file := range files {
		target := p.lfsStore().Path(file.Pointer)
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return fmt.Errorf("create a folder for Git LFS objects: %w", err)
		}
		if err := os.Link(p.quarantinedLFS().Path(file.Pointer), target); err != nil && !errors.Is(err, os.ErrExist) {
			return fmt.Errorf("take a Git LFS object out of quarantine: %w", err)
		}
	}
	for batch := range slices.Chunk(files, lfsPushBatch) {
		args := append(upstream.lfsArgs(), "push", "--object-id", "origin")
		for _, file := range batch {
			args = append(args, file.OID)
		}
		if err := upstream.With("GIT_DIR="+p.dir).Run(ctx, args...); err != nil {
			return upstream.describeError("the push was permitted, but the upstream did not take its Git LFS objects, so no ref was changed", err)
		}
	}
	return nil
}
