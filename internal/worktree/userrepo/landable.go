package userrepo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Landable returns the repos that a run has changed, or why its work cannot be landed.
// With force, a run need not have delivered. only, if it is set, names the one repo to consider.
func Landable(log run.Log, only string, force bool) ([]run.Work, error) {
	id := run.ShortID(log.ID)
	changed := slices.DeleteFunc(slices.Clone(log.Repos), func(work run.Work) bool {
		return !work.Changed() || (only != "" && work.Name != only)
	})
	_, namesRepo := run.Heads(log.Repos)[only]
	switch {
	case !log.Closed():
		return nil, run.Invalidf("run %s is still %s: `dispatch wait %[1]s` first", id, log.Status)
	case !log.Delivered && !force:
		return nil, run.Invalidf("run %s did not deliver (%s): add --force to land its work all the same", id, log.Outcome())
	case only != "" && !namesRepo:
		return nil, run.Invalidf("run %s has no repo %q: `dispatch show %[1]s` names them", id, only)
	case slices.ContainsFunc(changed, func(work run.Work) bool { return strings.Contains(work.Name, "/") }):
		return nil, run.Invalidf("run %s changed a submodule, which cannot be landed: take the work with `dispatch fetch %[1]s`", id)
	}
	return changed, nil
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
