package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/history"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// ReplayOptions say how a run is replayed.
type ReplayOptions struct {
	LiveFrom int
	Network  bool
	// Secrets names the secrets that the tools get.
	Secrets []string
}

// Replay starts a run that plays the recording of one that has ended, in a new space.
func (s *Service) Replay(ctx context.Context, original run.Run, options ReplayOptions, caller Caller) (run.Run, error) {
	if err := history.CheckReplayable(ctx, s.DB.Reader, original); err != nil {
		return run.Run{}, err
	}
	request := run.Request{Workspace: original.WorkspaceID, Fork: &run.ForkPoint{Run: original.ID}}
	from, err := findSource(ctx, s.DB.Reader, request, caller)
	if err != nil {
		return run.Run{}, err
	}
	take, err := history.Take(ctx, s.DB.Reader, original.ID)
	if err != nil {
		return run.Run{}, err
	}
	from.origin.Replay = true
	from.spaceTitle = "replay of " + original.Task

	r := NewRun(uuid.NewString(), run.WakeUserMessage)
	r.ReplayOf = original.ID
	err = s.DB.Write(ctx, func(tx *store.Tx) error {
		space, err := from.addSpace(ctx, tx, request, SpaceUser{ID: caller.UserID})
		if err != nil {
			return err
		}
		return LockSpace(ctx, tx, space.ID, func(tx SpaceTx) error {
			if err := errors.Join(from.shareAttachments(ctx, tx), tx.AddFork(ctx, original.ID, r.ID)); err != nil {
				return err
			}
			return s.startReplay(ctx, tx, &r, take, options, caller)
		})
	})
	return r, err
}

// ReplayFile is Replay for a recording from another installation, whose checkpoint has been made to fit this one.
// request has the workspace, and the repos that stand for the recording's.
func (s *Service) ReplayFile(ctx context.Context, file history.File, request run.Request, options ReplayOptions, caller Caller) (run.Run, error) {
	r := NewRun(uuid.NewString(), run.WakeUserMessage)
	err := s.DB.Write(ctx, func(tx *store.Tx) error {
		takeID, err := history.Import(ctx, tx, file)
		if err != nil {
			return err
		}
		take, err := history.Take(ctx, tx.Reader, takeID)
		if err != nil {
			return err
		}
		user := SpaceUser{ID: caller.UserID, Private: true}
		draft, err := draftSpace(ctx, tx.Reader, request, user)
		if err != nil {
			return err
		}
		draft.Origin = &run.ForkOrigin{ForkPoint: run.ForkPoint{Run: takeID}, Root: file.Root, Replay: true}
		space, err := addUnlessNameTaken(ctx, tx, draft, "replay of "+take.Task, user)
		if err != nil {
			return err
		}
		r.ReplayOf = takeID
		if take.Setup != "" && space.Repos[0].Setup == "" {
			r.Warnings = []string{fmt.Sprintf("The original had the setup command %q, which a file cannot bring: give it with --setup.", run.Headline(take.Setup, 200))}
		}
		return LockSpace(ctx, tx, space.ID, func(tx SpaceTx) error { return s.startReplay(ctx, tx, &r, take, options, caller) })
	})
	return r, err
}

func (s *Service) startReplay(ctx context.Context, tx SpaceTx, r *run.Run, take run.Take, options ReplayOptions, caller Caller) error {
	if options.LiveFrom < 0 || options.LiveFrom > len(take.Steps)+1 {
		return run.Invalidf("the run has %d steps, so the real model can go on from step 1 to %d", len(take.Steps), len(take.Steps)+1)
	}
	request := run.Request{
		Prompt:       take.Task,
		Choice:       take.Choice,
		Mode:         take.Mode,
		Silence:      take.Silence,
		OutputSchema: take.OutputSchema,
		Environment:  run.Environment{Env: take.Env, Secrets: options.Secrets},
	}
	if options.LiveFrom == 0 {
		request.Model = take.Model.Plain()
		request.Fallbacks = nil
	}
	if err := request.Validate(); err != nil {
		return err
	}
	agent, err := tx.defaultAgent(ctx)
	if err != nil {
		return err
	}
	agent.Fallbacks = nil
	if err := s.Configure(ctx, tx, r, agent, request, caller); err != nil {
		return err
	}
	r.Warnings = append(r.Warnings, lackedSecrets(take.Secrets, *r)...)
	r.Terms.Playback = &run.Playback{Of: take.ID, LiveFrom: options.LiveFrom, Network: options.Network, Tools: take.Tools}
	return s.Start(ctx, tx, r, run.Message{Author: caller.Name, Text: take.Task, Unlisted: r.OnlyReplays()}, caller)
}

// playbackFor returns what makes a replay's new subagent play the original's subagent that had the same task.
func playbackFor(ctx context.Context, db store.Reader, parent run.Run, task string) (*run.Playback, error) {
	original, err := history.Take(ctx, db, parent.Terms.Playback.Of)
	if err != nil {
		return nil, err
	}
	siblings, err := db.Subagents(ctx, parent.ID)
	if err != nil {
		return nil, err
	}
	for _, past := range original.Subagents {
		taken := slices.ContainsFunc(siblings, func(sibling run.Run) bool { return sibling.ReplayOf == past.ID })
		if past.Task != task || taken {
			continue
		}
		take, err := history.Take(ctx, db, past.ID)
		return &run.Playback{Of: past.ID, Network: parent.Terms.Playback.Network, Tools: take.Tools}, err
	}
	return nil, run.Invalidf("the recording has no subagent with this task")
}
