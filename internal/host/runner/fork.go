package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/history"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// maxSessionBytes is the size of the largest session that a fork inherits.
const maxSessionBytes = 1 << 30

// aliasOf returns the path under which a forked space's agents see its folder: that of the run which it was forked from.
// So the paths in the conversation still hold, and the provider's cache of it does too.
func (rn *Runner) aliasOf(ctx context.Context, r run.Run, folder worktree.Space) (sandbox.Alias, error) {
	space, err := rn.db.Space(ctx, r.SpaceID)
	if err != nil {
		return sandbox.Alias{}, fmt.Errorf("read the run's space: %w", err)
	}
	if space.Origin == nil || !rn.host.Sandbox.OwnNetwork() {
		return sandbox.Alias{}, nil
	}
	return sandbox.Alias{Path: folder.Root, As: space.Origin.Root}, nil
}

// seenThrough returns a space with the paths that its agent has for its trees.
func seenThrough(alias sandbox.Alias, space worktree.Space) worktree.Space {
	space.Dir = alias.Inside(space.Dir)
	space.Trees = slices.Clone(space.Trees)
	for i, tree := range space.Trees {
		space.Trees[i].Path = alias.Inside(tree.Path)
	}
	return space
}

// inheritConversation gives the first run of a fork or a replay the conversation of its original, up to its step. If the session
// itself cannot be had, the agent is told in r.Situation how far the original had come.
func (rn *Runner) inheritConversation(ctx context.Context, space run.Space, folder worktree.Space, r *run.Run) error {
	if space.Origin == nil || (r.ForkedFrom == nil && r.Terms.Playback == nil) {
		return nil
	}
	original, err := rn.db.Run(ctx, space.Origin.Run)
	if errors.Is(err, store.ErrNotFound) {
		return nil // It is a recording from another installation.
	}
	if err != nil {
		return err
	}
	past, err := rn.pastOf(ctx, original.ID, space.Origin.Step)
	if err != nil {
		return err
	}
	checkpoint, err := history.CheckpointAt(ctx, rn.db.Reader, space.Origin.ForkPoint)
	if err != nil {
		return err
	}

	copyErr := rn.copySession(original, *r, folder, checkpoint, past.returned)
	if copyErr != nil && space.Origin.Step == 0 {
		return nil // The conversation so far is in the space's messages.
	}
	return rn.db.Write(ctx, func(tx *store.Tx) error {
		if copyErr == nil {
			session := run.Session{ID: checkpoint.Session, Key: r.SessionKey(space), Turn: original.Turn, Floor: 1}
			return tx.PutSession(ctx, space.ID, r.Occupant(), session)
		}
		r.Situation = strings.TrimSpace(fmt.Sprintf("%s\nThis space is a fork of run %s. The files are as that had them after these steps.\n%s",
			r.Situation, run.ShortID(original.ID), past.output.Progress()))
		return tx.Append(ctx, r.ID, run.Debug(run.CodeNotice, "The agent gets the messages and a summary of the steps, and not the conversation itself: %v.", copyErr))
	})
}

// past is what a run had done by the end of one step.
type past struct {
	output transcript.Transcript
	// returned has the ids of the tool calls that had returned.
	returned []string
}

func (rn *Runner) pastOf(ctx context.Context, runID string, step int) (*past, error) {
	var p past
	var calls int
	var lastCall string
	over := step == 0
	err := rn.db.EachEvent(ctx, runID, func(event run.Event) {
		if over {
			return
		}
		p.output.Add(event)
		if event.Type == run.EventToolCall {
			if calls++; calls == step {
				lastCall = event.ID
			}
		}
		if event.Type == run.EventToolResult && !event.Partial {
			p.returned = append(p.returned, event.ID)
			over = event.ID == lastCall
		}
	})
	return &p, err
}

// copySession writes the original's session, up to the results of the given calls, into the home of a fork's agent.
func (rn *Runner) copySession(original, r run.Run, folder worktree.Space, checkpoint run.Checkpoint, returned []string) error {
	sameAgent := r.Adapter == original.Adapter && slices.Equal(r.Command, original.Command)
	format := adapter.HarnessSessions
	if r.Adapter != run.Builtin {
		format = adapter.ClaudeSessions
	}
	if !sameAgent || (r.Adapter != run.Builtin && !acpagent.IsClaudeCode(r.Choice)) {
		return errors.New("only the harness and Claude Code can go on from the middle of a session, each from its own")
	}
	originalFolder, _ := rn.trees.Lookup(original.SpaceID)
	name, session, err := readSession(originalFolder, original.Occupant(), format.Glob(checkpoint.Session))
	if err != nil {
		return errors.New("the original's session is not on this host any more")
	}
	if session = format.Rewind(session, original.ID, returned); len(session) == 0 {
		return errors.New("the original's session had not begun")
	}
	if !rn.host.Sandbox.OwnNetwork() {
		// The old paths would lead to the original's files.
		session = bytes.ReplaceAll(session, []byte(checkpoint.Root), []byte(folder.Root))
		name = strings.ReplaceAll(name, filepath.Base(checkpoint.Root), filepath.Base(folder.Root))
	}
	// The original may still be at work, with its secrets in its session.
	fingerprints, err := rn.trees.Fingerprints(original.SpaceID)
	if err != nil {
		return err
	}
	session = []byte(mask.Masker{}.WithEarlier(fingerprints).Text(string(session)))

	target := filepath.Join(spaces.SandboxPolicy(folder, r.Occupant(), false).Home, name)
	return errors.Join(os.MkdirAll(filepath.Dir(target), 0o700), os.WriteFile(target, session, 0o600))
}

// readSession reads the file that fits a pattern in an agent's home. The agent controls that folder, so no link is followed out of it.
func readSession(folder worktree.Space, occupant, pattern string) (name string, content []byte, err error) {
	if folder.Root == "" {
		return "", nil, fs.ErrNotExist
	}
	home, err := os.OpenRoot(spaces.SandboxPolicy(folder, occupant, false).Home)
	if err != nil {
		return "", nil, err
	}
	defer home.Close()
	names, err := fs.Glob(home.FS(), pattern)
	if err != nil || len(names) == 0 {
		return "", nil, fs.ErrNotExist
	}
	var session bytes.Buffer
	_, err = disk.CopyPlain(&session, home.OpenFile, names[0], maxSessionBytes)
	return names[0], session.Bytes(), err
}
