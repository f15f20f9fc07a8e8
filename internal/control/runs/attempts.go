package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// This file accepts attempt sets. ranking.go reads them.

// setIntake is the request of an attempt set while it is being accepted.
type setIntake struct {
	intake
	set attempts.Set
	// template has what each candidate's run inherits from the cause of the set.
	template run.Run
	// startWorkflow is set unless the set's workflow is running already, because a pipeline has started it.
	startWorkflow bool
}

// AcceptAttempts accepts a person's request for an attempt set, and returns the set's first ranking.
// One transaction stores all its spaces and runs, and the outbox message that starts its workflow.
func (s *Service) AcceptAttempts(ctx context.Context, request run.Request, caller Caller) (attempts.Ranking, error) {
	id := uuid.NewString()
	return s.takeInSet(ctx, &setIntake{
		intake:        intake{request: request, caller: caller},
		set:           attempts.Set{ID: id, WorkflowID: attempts.WorkflowID(id)},
		template:      NewRun(id, run.WakeUserMessage),
		startWorkflow: true,
	})
}

// pipelineSetID returns the id of the set of a workflow that a pipeline has started. So one workflow id never makes two sets.
func pipelineSetID(workflowID string) string { return run.DerivedID("attempts", workflowID) }

// SetOfWorkflow returns the attempt set that an Attempts workflow is for. found is false if its request has yet to be accepted.
func (s *Service) SetOfWorkflow(ctx context.Context, request run.Request, workflowID string) (set attempts.Set, found bool, err error) {
	set, err = store.AttemptSets.Get(ctx, s.DB.Reader, run.Readable(cmp.Or(request.RunID, pipelineSetID(workflowID))))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return set, false, fmt.Errorf("read the workflow's attempt set: %w", err)
	}
	if request.RunID != "" && set.WorkflowID != workflowID {
		return set, false, run.Invalidf("runId is set by the server alone: leave it out")
	}
	return set, err == nil, nil
}

// AcceptPipelineAttempts is AcceptAttempts for a request that came straight to Temporal. pipeline is as for Admit.
func (s *Service) AcceptPipelineAttempts(ctx context.Context, request run.Request, workflowID, pipeline string) (attempts.Ranking, error) {
	id := pipelineSetID(workflowID)
	in := &setIntake{set: attempts.Set{ID: id, WorkflowID: workflowID}, template: NewRun(id, run.WakePipelineStep)}
	caller, err := s.pipelineCaller(ctx, &in.template, request, pipeline)
	if err != nil {
		return attempts.Ranking{}, err
	}
	in.intake = intake{request: request, caller: caller}
	return s.takeInSet(ctx, in)
}

// ActingUserOf returns the id of the user with whose rights a request runs.
func (s *Service) ActingUserOf(ctx context.Context, request run.Request, caller Caller) (string, error) {
	userID, _, err := actingUser(ctx, s.DB.Reader, request, caller)
	return userID, err
}

// takeInSet is takeIn for an attempt set. If one candidate is refused, so are all.
func (s *Service) takeInSet(ctx context.Context, in *setIntake) (attempts.Ranking, error) {
	if err := in.request.ValidateAttempts(); err != nil {
		return attempts.Ranking{}, err
	}
	if err := in.prepare(ctx, s.DB.Reader); err != nil {
		return attempts.Ranking{}, err
	}

	var ranking attempts.Ranking
	err := s.DB.Write(ctx, func(tx *store.Tx) error {
		if err := s.addCandidates(ctx, tx, in); err != nil {
			return err
		}
		if err := in.store(ctx, tx); err != nil {
			return err
		}
		var err error
		ranking, err = RankSet(ctx, tx.Reader, run.Owner, in.set, attempts.Cost)
		return err
	})
	return ranking, err
}

// addCandidates makes the space and the run of each candidate, and notes them in the set.
func (s *Service) addCandidates(ctx context.Context, tx *store.Tx, in *setIntake) error {
	workspace, err := FindWorkspace(ctx, tx.Reader, in.request.Workspace)
	if err != nil {
		return err
	}
	if err := in.checkTask(ctx, tx.Reader, workspace); err != nil {
		return err
	}
	requests := in.request.Candidates()
	names, err := in.spaceNames(ctx, tx.Reader, workspace.ID, len(requests))
	if err != nil {
		return err
	}

	for i, request := range requests {
		r := NewRun(run.DerivedID(in.set.ID, "candidate", strconv.Itoa(i+1)), in.template.WakeReason)
		r.Hops = in.template.Hops
		r.Root = in.template.Root
		r.Starter = in.set.WorkflowID
		r.Candidate = &run.Candidate{SetID: in.set.ID, Number: i + 1, Of: len(requests)}
		request.Space = names[i]

		candidate := &intake{request: request, caller: in.caller, from: in.from, single: &r}
		space, err := s.routeToSpace(ctx, tx, candidate, addSpace)
		if err != nil {
			return err
		}
		in.set.RunIDs = append(in.set.RunIDs, r.ID)
		in.set.WorkspaceID = r.WorkspaceID
		in.set.Task = r.Task
		if len(space.Repos) > 0 {
			in.set.Repo = space.Repos[0].Location
		}
	}
	return nil
}

// checkTask refuses what only one run can do.
func (in *setIntake) checkTask(ctx context.Context, db store.Reader, workspace team.Workspace) error {
	_, command, err := ReadMessage(workspace, in.caller.Name, in.request.Prompt)
	if err != nil {
		return err
	}
	if !command.IsTask() && command.Kind != directive.Plan {
		return run.Invalidf("/%s cannot have several attempts: write the task in words, or send it without attempts", command.Kind)
	}

	if in.request.TicketID == "" {
		return nil
	}
	ticket, err := store.Tickets.Get(ctx, db, in.request.TicketID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("look for the request's ticket: %w", err)
	}
	if ticket.WorkspaceID == workspace.ID {
		return run.Invalidf("a ticket ends as its one run does, so it cannot have several attempts: leave ticketId out")
	}
	return nil
}

// spaceNames returns the names of the candidates' spaces: NAME-1, NAME-2 and so on.
// Unless the request has a name, it is made of the task's first words and the start of the set's id.
func (in *setIntake) spaceNames(ctx context.Context, db store.Reader, workspaceID string, count int) ([]string, error) {
	stems := []string{in.request.Space}
	if in.request.Space == "" {
		title := in.request.Prompt
		if in.from != nil {
			title = in.from.spaceTitle
		}
		stems = []string{slug(title) + "-" + in.set.ID[:4], slug(title) + "-" + in.set.ID[:8]}
	}

	var taken string
	for _, stem := range stems {
		var names []string
		for number := 1; number <= count; number++ {
			names = append(names, fmt.Sprintf("%s-%d", stem, number))
		}
		// A space with the bare name counts too: whoever names it expects the attempts to start from its work.
		var err error
		taken, err = firstTakenName(ctx, db, workspaceID, append([]string{stem}, names...))
		if err != nil {
			return nil, err
		}
		if taken == "" {
			return names, nil
		}
	}
	return nil, run.Invalidf("there is a space %s already, and each attempt makes a new one: choose another name, or start from its work with `dispatch fork`", taken)
}

// firstTakenName returns the first of the names that a space has, or "".
func firstTakenName(ctx context.Context, db store.Reader, workspaceID string, names []string) (string, error) {
	for _, name := range names {
		_, err := db.FindSpace(ctx, workspaceID, name)
		if err == nil {
			return name, nil
		}
		if !errors.Is(err, store.ErrNotFound) {
			return "", fmt.Errorf("look for a space %s: %w", name, err)
		}
	}
	return "", nil
}

// store adds the set, and has its workflow started.
func (in *setIntake) store(ctx context.Context, tx *store.Tx) error {
	in.set.CreatedAt = time.Now().UTC()
	if err := store.AttemptSets.Put(ctx, tx, in.set); err != nil {
		return err
	}
	if !in.startWorkflow {
		return nil
	}
	about := fmt.Sprintf("%d attempts, for %s: %s", len(in.set.RunIDs), in.caller.Name, in.set.Task)
	start := store.OutboxMessage{Kind: store.StartWorkflow, WorkflowID: in.set.WorkflowID, Name: contract.AttemptsWorkflow, Summary: contract.Summary(about)}
	return store.EnqueueWithInput(ctx, tx, start, run.Request{About: about, RunID: in.set.ID})
}

// StopAttempts asks, in one transaction, for the end of each run of a set that a user may see.
func (s *Service) StopAttempts(ctx context.Context, set attempts.Set, userID, by string) error {
	return s.DB.Write(ctx, func(tx *store.Tx) error {
		// The spaces are locked in the order of the candidates, so two stops cannot deadlock.
		firsts, err := visibleCandidates(ctx, tx.Reader, userID, set)
		if err != nil {
			return err
		}
		for _, first := range firsts {
			err := LockSpace(ctx, tx, first.SpaceID, func(tx SpaceTx) error { return tx.stopCandidate(ctx, first, by) })
			if err != nil {
				return fmt.Errorf("stop run %s: %w", run.ShortID(first.ID), err)
			}
		}
		return nil
	})
}

// stopCandidate asks for the end of each open run of the candidate in the locked space.
func (tx SpaceTx) stopCandidate(ctx context.Context, first run.Run, by string) error {
	logs, err := candidateLogs(ctx, tx.Reader, first)
	if err != nil {
		return err
	}
	for _, log := range logs {
		if log.Closed() {
			continue
		}
		if err := tx.StopChain(ctx, log.ChainID, by); err != nil {
			return err
		}
	}
	return nil
}
