package runs

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
)

// ApprovePlan returns a space to chat mode, and starts the run that carries out the plan of r's chain.
// The remark, if there is one, is added to that run's task.
func (s *Service) ApprovePlan(ctx context.Context, r run.Run, remark string, caller Caller) (run.Run, error) {
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		id := run.ShortID(last.ID)
		switch {
		case last.Plan == nil:
			return last, run.Invalidf("run %s has no plan: `dispatch run --mode plan` makes one, and `dispatch approvals` lists what else waits", id)
		case !last.Closed():
			return last, run.Invalidf("run %s may still change its plan: approve it after `dispatch wait %s`", id, id)
		case last.DiscardedBy != "":
			return last, run.Invalidf("%s discarded the plan of run %s: ask for a new one", last.DiscardedBy, id)
		case last.ApprovedAs != "":
			return last, run.Invalidf("the plan of run %s was already approved, and run %s carries it out", id, run.ShortID(last.ApprovedAs))
		}

		tx.Space.Mode = run.Chat
		next := Successor(last, uuid.NewString())
		next.Mode = run.Chat
		next.Terms.OutputSchema = nil
		// A silence limit that came from plan mode changes with the mode. One that somebody chose stays.
		if next.Terms.Silence == run.Duration(last.Mode.Profile().Silence) {
			next.Terms.Silence = run.Duration(run.Chat.Profile().Silence)
		}
		ActFor(&next, caller)

		text := strings.TrimSpace(fmt.Sprintf("Carry out the approved plan: %s\n%s", last.Plan, remark))
		if err := s.Start(ctx, tx, &next, run.Message{Author: caller.Name, Text: text}, caller); err != nil {
			return next, err
		}
		last.ApprovedAs = next.ID
		return next, tx.PutRun(ctx, last)
	})
}

// DiscardPlan turns down the plan or the proposal of r's chain, and takes its space out of the mode that made it.
func (s *Service) DiscardPlan(ctx context.Context, r run.Run, by string) (run.Run, error) {
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		id := run.ShortID(last.ID)
		switch {
		case !last.Closed() || (last.Plan == nil && last.Proposal == nil):
			return last, run.Invalidf("run %s has not ended with a plan or a proposal, so there is nothing to discard", id)
		case last.ApprovedAs != "":
			return last, run.Invalidf("the plan of run %s was already approved: stop the work that carries it out", id)
		case last.DiscardedBy != "":
			return last, nil
		}
		if tx.Space.Mode == last.Mode {
			tx.Space.Mode = run.Chat
		}
		last.DiscardedBy = by
		return last, tx.PutRun(ctx, last)
	})
}

// SetMode sets the mode of a space's next runs. Those that it has already keep theirs.
func (s *Service) SetMode(ctx context.Context, spaceID string, mode run.Mode) (space run.Space, err error) {
	if err := mode.Validate(); err != nil {
		return space, err
	}
	err = s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		tx.Space.Mode = mode
		space = *tx.Space
		return nil
	})
	return space, err
}
