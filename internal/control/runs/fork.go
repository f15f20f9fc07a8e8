package runs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/history"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// goOn is the prompt of a fork that was given none.
const goOn = "Go on with the task from here."

// source is the run from which a fork starts.
type source struct {
	run   run.Run
	space run.Space
	// origin is the step, and time is when that began.
	origin run.ForkOrigin
	time   time.Time
	// warnings say what the fork does not take back.
	warnings []string
	// spaceTitle is what the new space is named after.
	spaceTitle string
}

// findSource checks the point from which a request forks. It comes before the transaction, since it reads all of the run's events.
func findSource(ctx context.Context, db store.Reader, request run.Request, caller Caller) (*source, error) {
	workspace, err := FindWorkspace(ctx, db, request.Workspace)
	if err != nil {
		return nil, err
	}
	user, err := spaceUserOf(ctx, db, request, caller)
	if err != nil {
		return nil, err
	}
	var from source
	from.run, from.space, err = findVisibleRun(ctx, db, workspace.ID, user.ID, request.Fork.Run)
	if err != nil {
		return nil, err
	}
	steps, err := history.Timeline(ctx, db, from.run.ID)
	if err != nil {
		return nil, err
	}
	step := request.Fork.Step
	checkpoint, err := steps.After(from.run.Log, step)
	if err != nil {
		return nil, err
	}
	from.origin = run.ForkOrigin{ForkPoint: run.ForkPoint{Run: from.run.ID, Step: step}, Root: checkpoint.Root}
	from.spaceTitle = "fork of " + from.run.Task
	from.warnings = steps.Irreversible(step)
	from.time = from.run.CreatedAt.Add(-time.Nanosecond)
	if step > 0 {
		from.time = steps.Steps[step-1].Time
	}
	return &from, nil
}

// complete fills in what a fork's request leaves open from the run that it continues.
func (from *source) complete(ctx context.Context, db store.Reader, request *run.Request) error {
	if request.Prompt == "" && from.origin.Step > 0 {
		request.Prompt = goOn
	}
	if request.Prompt == "" {
		task, err := db.Message(ctx, from.run.MessageID)
		if err != nil {
			return fmt.Errorf("read the task of run %s: %w", run.ShortID(from.run.ID), err)
		}
		request.Prompt = task.Spoken()
	}
	if request.Agent == "" {
		request.Choice = request.Or(from.run.Choice)
	}
	if request.Check == "" && !request.NoCheck && from.run.GoalID == "" {
		request.Check = from.run.Terms.Check
		request.NoCheck = from.run.Terms.NoCheck
	}
	if request.OutputSchema == nil {
		request.OutputSchema = from.run.Terms.OutputSchema
	}
	// Secrets and ports are somebody's rights, so they must be asked for again.
	env := maps.Clone(from.run.Terms.Environment.Env)
	if env != nil {
		maps.Copy(env, request.Env)
		request.Env = env
	}
	return nil
}

// addSpace makes the fork's space, with the conversation up to its step. It is as private as the run's.
func (from *source) addSpace(ctx context.Context, tx *store.Tx, request run.Request, user SpaceUser) (run.Space, error) {
	draft := run.Space{
		ID:             uuid.NewString(),
		WorkspaceID:    from.space.WorkspaceID,
		Name:           request.Space,
		Mode:           from.run.Mode,
		Repos:          from.space.Repos,
		Origin:         &from.origin,
		AgentID:        from.run.AgentID,
		Turns:          from.run.Turn,
		HasAttachments: from.space.HasAttachments,
		UpdatedAt:      time.Now().UTC(),
	}
	if from.space.Digest.Turn < from.run.Turn {
		draft.Digest = from.space.Digest
	}
	// The agent's session is on that host.
	draft.Host = from.space.Host
	user.FromSpaceID = from.space.ID
	if err := user.setAccess(ctx, tx.Reader, team.Workspace{}, &draft); err != nil {
		return run.Space{}, err
	}
	space, err := addUnlessNameTaken(ctx, tx, draft, from.spaceTitle, user)
	if err == nil && space.ID != draft.ID {
		return space, run.Invalidf("there is a space %s already, and a fork makes a new one: choose another name", space.Name)
	}
	return space, err
}

// copyConversation gives a fork's space the latest messages up to its step, and the files that came with them.
func (from *source) copyConversation(ctx context.Context, tx SpaceTx) error {
	messages, err := tx.Conversation(ctx, from.space.ID, tx.Space.Digest.Turn, from.run.Turn, prompt.WindowMessages)
	if err != nil {
		return err
	}
	for _, message := range messages {
		isTask := message.ID == from.run.MessageID
		isLater := message.Time.After(from.time)
		if message.Turn == from.run.Turn && (isLater || (isTask && from.origin.Step == 0)) {
			continue
		}
		message.ID = uuid.NewString()
		message.ChainID = ""
		if err := tx.AddMessage(ctx, tx.Space, message); err != nil {
			return fmt.Errorf("copy the conversation: %w", err)
		}
	}
	return from.shareAttachments(ctx, tx)
}

func (from *source) shareAttachments(ctx context.Context, tx SpaceTx) error {
	attachments, err := tx.AttachmentsOf(ctx, from.space.ID)
	for _, attachment := range attachments {
		err = errors.Join(err, tx.UseAttachment(ctx, tx.Space.ID, attachment.ID))
	}
	return err
}

// mark makes a new run the fork's first.
func (from *source) mark(ctx context.Context, tx SpaceTx, r *run.Run) error {
	r.ForkedFrom = &from.origin.ForkPoint
	r.Task = from.run.Task
	r.Warnings = slices.Concat(from.warnings, lackedSecrets(from.run.Terms.Environment.Secrets, *r))
	return tx.AddFork(ctx, from.run.ID, r.ID)
}

// lackedSecrets returns a warning if a fork or a replay has not been given all the secrets that its original had.
func lackedSecrets(had []string, r run.Run) []string {
	lacked := slices.DeleteFunc(slices.Clone(had), func(name string) bool { return slices.Contains(r.Terms.Environment.Secrets, name) })
	if len(lacked) == 0 {
		return nil
	}
	return []string{run.Headline("The original had secrets that this run lacks: give them with --secret "+strings.Join(lacked, ",")+".", 400)}
}
