package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// goal is the state of one Goal workflow.
type goal struct {
	state  contract.GoalState
	limits automation.Limits
	// ruling is the latest decision on whether the goal goes on.
	ruling automation.Ruling
	// segmentID is the run that is under way, if there is one.
	segmentID string
	// lastSegment is the log of the segment that ended last. It is zero before the first.
	lastSegment run.Log
}

// Goal supervises autonomous work. It runs one segment after another, each as a child Dispatch,
// until the agent completes the goal, a limit is reached, too many segments fail or somebody stops it.
//
// A pause ends the workflow too, and a resume starts a new one. So a paused goal costs nothing.
func Goal(ctx workflow.Context, state contract.GoalState) (automation.Ruling, error) {
	g := &goal{state: state, ruling: automation.Ruling{Status: automation.Active}}
	if err := workflow.SetQueryHandler(ctx, contract.QueryStatus, g.status); err != nil {
		return automation.Ruling{}, err
	}

	for round := 0; ; round++ {
		if err := g.decide(ctx); err != nil {
			return automation.Ruling{}, err
		}
		if g.ruling.Status == automation.Active && round == roundsPerHistory {
			return g.ruling, workflow.NewContinueAsNewError(ctx, contract.GoalWorkflow, g.state)
		}

		segment, err := local(withoutCancel(ctx), contract.RuleGoal, contract.GoalRuling{GoalState: g.state, Ruling: g.ruling})
		if err != nil {
			return g.ruling, err
		}
		if segment.RunID == "" {
			return g.ruling, nil
		}

		if err := g.runSegment(ctx, segment); err != nil {
			return g.ruling, err
		}
	}
}

// decide reads the goal's limits and spend, and rules on whether another segment follows.
func (g *goal) decide(ctx workflow.Context) error {
	reading, err := local(withoutCancel(ctx), contract.ReadGoal, g.state)
	if err != nil {
		return err
	}
	g.limits = reading.Limits
	g.state.SpentMicros = reading.SpentMicros

	g.ruling = g.state.Rule(g.limits, g.lastSegment, workflow.Now(ctx))
	interrupted := ctx.Err() != nil || !reading.Current
	if g.ruling.Status == automation.Active && interrupted {
		g.ruling = automation.Ruling{Status: automation.Paused, Reason: "Its workflow was cancelled."}
	}
	g.show(ctx)
	return nil
}

// runSegment waits for one segment, with its recoveries, and counts it.
func (g *goal) runSegment(ctx workflow.Context, segment contract.RunInfo) error {
	g.segmentID = segment.RunID
	g.show(ctx)

	last, err := runChild(ctx, segment)
	if err != nil {
		return err
	}
	g.segmentID = ""
	g.lastSegment = last
	g.state.Count(last)
	return nil
}

// status answers the status query.
func (g *goal) status() (contract.GoalStatus, error) {
	return contract.GoalStatus{
		GoalState: g.state,
		Limits:    g.limits,
		Status:    g.ruling.Status,
		Reason:    g.ruling.Reason,
		RunID:     g.segmentID,
	}, nil
}

// show puts the goal's budget, spend and progress on the workflow's page in the Temporal UI.
func (g *goal) show(ctx workflow.Context) {
	now := fmt.Sprintf("%s. %s", g.ruling.Status, contract.Summary(g.ruling.Reason))
	if g.segmentID != "" {
		now = fmt.Sprintf("segment %d is run %s, which may spend %s more.",
			g.state.Segments+1, run.ShortID(g.segmentID), run.Dollars(g.ruling.AllowanceMicros))
	}
	budget := run.Dollars(g.limits.BudgetCents * run.MicrosPerCent)
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("**Budget:** %s\n\n**Spent:** %s\n\n**Segments ended:** %d\n\n**Now:** %s",
		budget, run.Dollars(g.state.SpentMicros), g.state.Segments, now))
}
