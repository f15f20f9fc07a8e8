package userrepo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// HistoryLimit is how many of a space's runs are read for LandTerms.History.
const HistoryLimit = 50

// LandTerms say which of a run's work is wanted, and what may be wrong with it.
type LandTerms struct {
	// Only, if it is set, names the one repo to consider.
	Only string
	// Sync is the sync that left this work, or nil. It knows of the conflicts that no markers show.
	Sync *run.Sync
	// History has the latest runs of the space, newest first. It shows whether the work has failed the check of an earlier run.
	History []run.Log
	// AllowUndelivered accepts a run that did not deliver or whose work has failed a check, and AllowConflicts work with unresolved conflicts.
	AllowUndelivered, AllowConflicts bool
}

// Landable returns the repos that a run has changed, or why its work cannot be landed.
func Landable(log run.Log, terms LandTerms) ([]run.Work, error) {
	id := run.ShortID(log.ID)
	only := terms.Only
	checked, failed := failedCheck(log.ID, terms.History)
	unresolved := run.Unresolved(log.Repos, terms.Sync)
	changed := slices.DeleteFunc(slices.Clone(log.Repos), func(work run.Work) bool {
		return !work.Changed() || (only != "" && work.Name != only)
	})
	_, namesRepo := run.Heads(log.Repos)[only]
	switch {
	case !log.Closed():
		return nil, run.Invalidf("run %s is still %s: `dispatch wait %[1]s` first", id, log.Status)
	case !log.Delivered && !terms.AllowUndelivered:
		return nil, run.Invalidf("run %s did not deliver (%s): add --force to land its work all the same", id, log.Outcome())
	case failed && !terms.AllowUndelivered:
		return nil, run.Invalidf("the work of run %s is that which failed the check `%s` in run %s: add --force to land it all the same",
			id, run.Headline(checked.Check.Command, 60), run.ShortID(checked.ID))
	case len(unresolved) > 0 && !terms.AllowConflicts:
		return nil, run.Invalidf("the work of run %s has unresolved conflicts in %s: `dispatch sync %[1]s` has the agent resolve them", id, run.ListPaths(unresolved))
	case only != "" && !namesRepo:
		return nil, run.Invalidf("run %s has no repo %q: `dispatch show %[1]s` names them", id, only)
	case slices.ContainsFunc(changed, func(work run.Work) bool { return strings.Contains(work.Name, "/") }):
		return nil, run.Invalidf("run %s changed a submodule, which cannot be landed: take the work with `dispatch fetch %[1]s`", id)
	}
	return changed, nil
}

// failedCheck finds the last run up to the given one that checked exactly its work, and reports whether that check failed.
// A run that only answers a question delivers, and yet holds all the work of the runs before it.
func failedCheck(runID string, history []run.Log) (checked run.Log, failed bool) {
	own := slices.IndexFunc(history, func(log run.Log) bool { return log.ID == runID })
	if own < 0 {
		return run.Log{}, false
	}
	for _, log := range history[own:] {
		if log.Check != nil && log.Check.Covers(log.Check.Command, history[own].Repos) {
			return log, !log.Check.Passed
		}
	}
	return run.Log{}, false
}

// ResolutionRequest asks a run's agent to resolve the conflicts between its work and a branch.
// The caller adds the repo, at that branch.
func ResolutionRequest(log run.Log) run.Request {
	request := run.Request{Merge: log.ID, Agent: log.AgentID, Choice: log.Choice}
	if log.Check != nil {
		request.Check = log.Check.Command
	}
	request.Prompt = fmt.Sprintf("Resolve the conflicts of: %s\n\n"+
		"That work is being merged into a branch that has moved on. Keep the intent of both sides, and conclude the merge.", log.Task)
	return request
}
