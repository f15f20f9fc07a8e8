package runs

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Automation is how goals, tickets and follow-ups take part in the transactions of runs. Package automations implements it.
// Every method that takes a SpaceTx is called with the run's space locked, and an error rolls the whole transaction back. So the transaction
// that closes a run also settles its ticket and wakes the next agent, and no crash can come between them.
type Automation interface {
	// CheckTicket refuses a message for a ticket that the locked space may not work for. ticketID may be empty.
	CheckTicket(ctx context.Context, tx SpaceTx, ticketID string) error
	// BeginGoal starts the goal that a /goal or /loop message asks for. Its runs are copies of template.
	BeginGoal(ctx context.Context, tx SpaceTx, template run.Run, m run.Message, d directive.Directive, caller Caller) (automation.Goal, error)
	// InheritCause is called before a pipeline's step is accepted. If a trigger started the pipeline, it counts r
	// among the runs that follow from the trigger's event, and returns the user for whom r acts.
	InheritCause(ctx context.Context, r *run.Run, pipeline string) (userID string, err error)
	// ChainStarted is called once the first run of a new chain has been stored.
	ChainStarted(ctx context.Context, tx SpaceTx, first run.Run) error
	// ChainEnded is called once the last run of a chain has closed. stoppedBy is who asked for a stop, if anybody did.
	ChainEnded(ctx context.Context, tx SpaceTx, last run.Run, stoppedBy string) error
	// WakeOthers starts the runs of other agents that a chain's result calls for. It is not called for a chain that was stopped.
	WakeOthers(ctx context.Context, tx SpaceTx, last run.Run, lastWords string) error
	// SpaceDeleted is called when the locked space has been marked as deleted.
	SpaceDeleted(ctx context.Context, tx SpaceTx) error
}

// Placer chooses the hosts of runs. Package hosts implements it.
type Placer interface {
	// Place returns the host for a run whose turn has come, or else what the run must wait for.
	// The caller has locked the space, and stores it if Place has given it another host.
	Place(ctx context.Context, tx *store.Tx, space *run.Space, r run.Run) (host, waitingFor string, err error)
	// Release is called when a run has closed, or waits for something other than a host. It passes the room
	// that the run had, or was in line for, on to the next runs. It locks the hosts, so no space may be locked after it.
	Release(ctx context.Context, tx *store.Tx, runID string) error
}
