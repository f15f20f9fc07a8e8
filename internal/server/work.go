package server

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// work is the last attempt of a run's chain that saved work. It holds that of the attempts before it.
func (s *server) work(r *http.Request, found run.Run) (run.Log, error) {
	saved, err := s.lastSaved(r, found)
	return saved.Log, err
}

func (s *server) lastSaved(r *http.Request, found run.Run) (run.Run, error) {
	chain, err := s.DB.Chain(r.Context(), found.ChainID)
	if err != nil {
		return run.Run{}, err
	}
	id := run.ShortID(found.ID)
	if last := chain[len(chain)-1]; !last.Closed() && !found.Closed() {
		return run.Run{}, run.Invalidf("run %s is still %s, and its work is saved when it ends: `dispatch wait %[1]s`", id, last.Status)
	}
	for _, attempt := range slices.Backward(chain) {
		switch {
		case attempt.SaveError != "":
			return run.Run{}, run.Invalidf("the work of run %s could not be saved (%s): it is still in the space %s, and the next run there saves it",
				id, attempt.SaveError, attempt.SpaceName)
		case len(attempt.Repos) > 0 && attempt.Host != s.Runner.Host && !attempt.Shared:
			return run.Run{}, run.Invalidf("the work of run %s was too large to share, and is on the host %s: ask the server there", id, attempt.Host)
		case len(attempt.Repos) > 0:
			return attempt, nil
		}
	}
	return run.Run{}, run.Invalidf("run %s has no saved work: it had no repo, or ended before it got a worktree", id)
}

// findWork also returns the parcel of work that another host saved.
func (s *server) findWork(r *http.Request) (saved run.Run, parcel *run.Parcel, err error) {
	if saved, err = s.findRun(r); err == nil {
		saved, err = s.lastSaved(r, saved)
	}
	if err != nil || !saved.InParcel(s.Runner.Host) {
		return saved, nil, err
	}
	shared, err := s.DB.Parcel(r.Context(), saved.SavedAs)
	return saved, &shared, err
}

func (s *server) diff(w http.ResponseWriter, r *http.Request) error {
	saved, parcel, err := s.findWork(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	options := worktree.DiffOptions{Stat: r.FormValue("stat") == "true", Prefix: len(saved.Repos) > 1}
	if parcel != nil {
		if options.Stat {
			parcel.Patch = parcel.Stat
		}
		_, err = w.Write(parcel.Patch)
		return err
	}
	for _, work := range saved.Repos {
		abortOn(s.Runner.Trees.Diff(r.Context(), saved.SavedAs, work, options, w))
	}
	return nil
}

func (s *server) bundle(w http.ResponseWriter, r *http.Request) error {
	saved, parcel, err := s.findWork(r)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(saved.Repos, func(work run.Work) bool { return work.Name == r.FormValue("repo") })
	if i < 0 {
		return fmt.Errorf("repo %q: %w", r.FormValue("repo"), store.ErrNotFound)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if parcel != nil {
		_, err = w.Write(parcel.Bundles[saved.Repos[i].Name])
		return err
	}
	abortOn(s.Runner.Trees.Bundle(r.Context(), saved.SavedAs, saved.Repos[i], w))
	return nil
}

// abortOn breaks the connection, so that a client never takes a part of a stream for the whole.
func abortOn(err error) {
	if err != nil {
		slog.Warn("saved work could not be read", "error", err)
		panic(http.ErrAbortHandler)
	}
}
