package runs

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
)

// ApprovePlan returns a space to chat mode, and starts the run that carries out a chain's plan.
func (s *Service) ApprovePlan(ctx context.Context, r run.Run, remark string, caller Caller) (run.Run, error) {
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		switch id := run.ShortID(last.ID); {
		case last.Plan == nil:
			return last, run.Invalidf("run %s has no plan: `dispatch run --mode plan` makes one, and `dispatch approvals` lists what else waits", id)
		case !last.Closed():
			return last, run.Invalidf("run %s may still change its plan: approve it after `dispatch wait %s`", id, id)
		case last.ApprovedAs != "":
			return last, run.Invalidf("the plan of run %s was already approved, and run %s carries it out", id, run.ShortID(last.ApprovedAs))
		}
		next := Successor(last, uuid.NewString())
		if next.Terms.Silence == run.Duration(last.Mode.Profile().Silence) {
			next.Terms.Silence = run.Duration(run.Chat.Profile().Silence)
		}
		tx.Space.Mode, next.Mode, next.Terms.OutputSchema, last.ApprovedAs = run.Chat, run.Chat, nil, next.ID
		text := strings.TrimSpace(fmt.Sprintf("Carry out the approved plan: %s\n%s", last.Plan, remark))
		ActFor(&next, caller)
		if err := s.Start(ctx, tx, &next, run.Message{Author: caller.Name, Text: text}, caller); err != nil {
			return next, err
		}
		return next, tx.PutRun(ctx, last)
	})
}
