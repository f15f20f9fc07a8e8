package runs

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// BeginSync keeps runs out of an idle space while its work is rebased. HandBack ends that.
func (s *Service) BeginSync(ctx context.Context, spaceID, by string) (run.TakeOver, error) {
	hold := run.TakeOver{ID: uuid.NewString(), By: by, ForSync: true}
	return hold, s.hold(ctx, spaceID, hold)
}

func (tx SpaceTx) refuseDuringSync() error {
	if hold := tx.Space.TakeOver; hold != nil && hold.ForSync {
		return run.Invalidf("%s is syncing the space %s: try again in a moment, or if its host is lost, `dispatch handback %[2]s`", hold.By, tx.Space.Name)
	}
	return nil
}

// RecordSync records the save that follows a sync in the space's last provisioned run, which is locked. See run.Run.RecordSync.
func RecordSync(ctx context.Context, tx *store.Tx, locked run.Run, save run.Edit) (isEdit bool, err error) {
	isEdit = locked.RecordSync(save)
	return isEdit, tx.PutRun(ctx, locked)
}

// LastWriter returns the last run that could change a space's files.
func LastWriter(ctx context.Context, db store.Reader, spaceID string) (r run.Run, found bool, err error) {
	return db.LastRun(ctx, spaceID, func(r run.Run) bool { return r.WasProvisioned() && !r.ReadOnly() && !r.Compaction })
}

// StartResolution starts a run that resolves the conflicts which a sync has left in the work of the run writer.
// It goes on in that run's conversation, and has its agent, model, check and variables, and an allowance of the same size.
func (s *Service) StartResolution(ctx context.Context, writer run.Run, conflicts []string, caller Caller) (run.Run, error) {
	request := run.Request{
		Agent:       writer.AgentID,
		Choice:      writer.Choice,
		Mode:        writer.Mode,
		Check:       writer.Terms.Check,
		NoCheck:     writer.Terms.NoCheck,
		BudgetCents: writer.Terms.Ceiling.AllowanceMicros / run.MicrosPerCent,
	}
	if caller.UserID == writer.ActingUserID {
		request.Credential = writer.Terms.Credential
		request.Environment = writer.Terms.Environment
		request.Secrets = nil // The server keeps no value of those after a run.
	}
	task := run.Message{
		Author:    caller.Name,
		Text:      run.ResolutionPrefix + strings.TrimPrefix(writer.Task, run.ResolutionPrefix),
		Directive: resolutionDirective(conflicts),
	}
	// This is no choice of a model, which the space would remember.
	caller.Automatic = true
	r := NewRun(uuid.NewString(), run.WakeUserMessage)
	err := s.InSpace(ctx, writer.SpaceID, func(tx SpaceTx) error {
		agents, err := tx.Addressees(ctx, request)
		if err != nil {
			return err
		}
		if err := s.Configure(ctx, tx, &r, agents[0], request, caller); err != nil {
			return err
		}
		return s.Start(ctx, tx, &r, task, caller)
	})
	return r, err
}

func resolutionDirective(conflicts []string) string {
	const maxListed = 50
	listed := fmt.Sprintf("%q", conflicts[:min(len(conflicts), maxListed)])
	if more := len(conflicts) - maxListed; more > 0 {
		listed += fmt.Sprintf(" and %d more that `git status` lists", more)
	}
	return "Resolve the conflicts between this space's work and the newer commits that it has been rebased on. They are in " + listed + ".\n\n" +
		"No rebase or merge is in progress: HEAD is on the new base already, and the files have the rest of the work. " +
		"Text conflicts have markers, and `git status` also shows files that are binary, or that one side deleted. " +
		"Keep the intent of both sides, remove every marker, and `git add` each file. " +
		"If commits were turned into uncommitted changes, commit those again. Change nothing else."
}
