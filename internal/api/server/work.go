package server

import (
	"cmp"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"

	"github.com/dispatch/dispatch/internal/core/run"
)

// soFarHeader marks the diff of a run that is still at work.
const soFarHeader = "Dispatch-So-Far"

func (s *server) work(r *http.Request, found run.Run) (run.Log, error) {
	holder, err := s.holderOfWork(r, found)
	return holder.Log, err
}

// holderOfWork is the last attempt of a run's chain that has the worktrees, or saved them. It holds the work of those before it, and of its subagents.
func (s *server) holderOfWork(r *http.Request, found run.Run) (_ run.Run, err error) {
	id := run.ShortID(found.ID)
	space, err := s.DB.Space(r.Context(), found.SpaceID)
	if err != nil {
		return found, err
	}
	if space.Purged {
		return found, run.Invalidf("the saved work of run %s was deleted, with that of its space %s: only a backup from before can have it", id, space.Name)
	}
	if found.Subagent() {
		if found, err = s.DB.Run(r.Context(), found.Terms.Ancestors[0]); err != nil {
			return found, err
		}
	}
	chain, err := s.DB.Chain(r.Context(), found.ChainID)
	if err != nil {
		return found, err
	}
	for _, attempt := range slices.Backward(chain) {
		if len(attempt.Repos) > 0 || len(attempt.Edits) > 0 || attempt.SaveError != "" || (attempt.Host != "" && !attempt.Closed()) {
			return attempt, nil
		}
	}
	if !chain[len(chain)-1].Closed() {
		return found, run.Invalidf("run %s has no worktree yet: `dispatch show %[1]s` says what it waits for", id)
	}
	return found, run.Invalidf("run %s has no saved work: it had no repo, or ended before it got a worktree", id)
}

// findWork is holderOfWork, with the work of the edit that the request names, if any.
func (s *server) findWork(r *http.Request) (run.Run, error) {
	found, err := s.findRun(r)
	if err == nil {
		found, err = s.holderOfWork(r, found)
	}
	if err != nil {
		return found, err
	}
	edit, err := strconv.Atoi(cmp.Or(r.FormValue("edit"), "0"))
	if err != nil || edit < 0 || edit > len(found.Edits) {
		return found, run.Invalidf("run %s has no edit %q: `dispatch show %[1]s` lists those that it has", run.ShortID(found.ID), r.FormValue("edit"))
	}
	return found.Edited(edit), nil
}

func (s *server) diff(w http.ResponseWriter, r *http.Request) error {
	holder, err := s.findWork(r)
	if err != nil {
		return err
	}
	if !holder.Closed() {
		w.Header().Set(soFarHeader, "true")
	}
	return download(w, "text/plain; charset=utf-8", func(w io.Writer) error {
		return s.Spaces.Diff(r.Context(), holder, r.FormValue("stat") == "true", w)
	})
}

func (s *server) bundle(w http.ResponseWriter, r *http.Request) error {
	holder, err := s.findWork(r)
	if err != nil {
		return err
	}
	return download(w, "application/octet-stream", func(w io.Writer) error {
		return s.Spaces.Bundle(r.Context(), holder, r.FormValue("repo"), r.FormValue("history") == "true", w)
	})
}

func (s *server) leftOutFile(w http.ResponseWriter, r *http.Request) error {
	holder, err := s.findWork(r)
	if err != nil {
		return err
	}
	return download(w, "application/octet-stream", func(w io.Writer) error {
		return s.Spaces.CopyLeftOut(r.Context(), holder, r.FormValue("repo"), r.FormValue("path"), w)
	})
}

// download answers with what write writes. A failure after the first byte breaks the connection, so that a client never takes a part for the whole.
func download(w http.ResponseWriter, media string, write func(io.Writer) error) error {
	w.Header().Set("Content-Type", media)
	body := &begun{Writer: w}
	err := write(body)
	if err != nil && body.yes {
		slog.Warn("saved work could not be read to its end", "error", err)
		panic(http.ErrAbortHandler)
	}
	return err
}

type begun struct {
	io.Writer
	yes bool
}

func (b *begun) Write(data []byte) (int, error) {
	b.yes = true
	return b.Writer.Write(data)
}
