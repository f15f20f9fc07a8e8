// Package history reads what a run did, step by step: its timeline, and the Take that a replay plays.
// file.go moves that between installations.
package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/timeline"
	"github.com/dispatch/dispatch/internal/store"
)

// Timeline reads a run's steps.
func Timeline(ctx context.Context, db store.Reader, runID string) (*timeline.Timeline, error) {
	// The checkpoints are read first, so that none is of a step that the events lack.
	checkpoints, err := db.Checkpoints(ctx, runID)
	if err != nil {
		return nil, err
	}
	var steps timeline.Timeline
	if err := db.EachEventButText(ctx, runID, steps.Add); err != nil {
		return nil, fmt.Errorf("read the events of run %s: %w", run.ShortID(runID), err)
	}
	steps.SetCheckpoints(checkpoints)
	return &steps, nil
}

// CheckpointAt returns the checkpoint that has a run's files as they were at a point.
func CheckpointAt(ctx context.Context, db store.Reader, point run.ForkPoint) (run.Checkpoint, error) {
	checkpoints, err := db.Checkpoints(ctx, point.Run)
	if err != nil {
		return run.Checkpoint{}, err
	}
	for _, checkpoint := range slices.Backward(checkpoints) {
		if checkpoint.Step <= point.Step {
			return checkpoint, nil
		}
	}
	return run.Checkpoint{}, run.Invalidf("run %s has no checkpoints: it is older than they are, it made no tool call, or they have expired or were deleted", run.ShortID(point.Run))
}

// ChainAt returns all that is needed to build a run's files as they were at a point.
func ChainAt(ctx context.Context, db store.Reader, point run.ForkPoint) ([]run.CheckpointContent, error) {
	checkpoint, err := CheckpointAt(ctx, db, point)
	if err != nil {
		return nil, err
	}
	return db.CheckpointChain(ctx, point.Run, checkpoint.Seq)
}

// takeSeq is the number of the entry that holds an imported recording's Take.
const takeSeq = 0

// Take reads the Take of one of this installation's runs, or of a recording that was imported.
func Take(ctx context.Context, db store.Reader, id string) (run.Take, error) {
	r, err := db.Run(ctx, id)
	if err == nil {
		return takeOf(ctx, db, r)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return run.Take{}, err
	}
	var take run.Take
	encoded, err := db.RecordedContent(ctx, id, takeSeq)
	if err == nil {
		err = json.Unmarshal(encoded, &take)
	}
	return take, err
}

func takeOf(ctx context.Context, db store.Reader, r run.Run) (run.Take, error) {
	steps, err := Timeline(ctx, db, r.ID)
	if err != nil {
		return run.Take{}, err
	}
	task, err := db.Message(ctx, r.MessageID)
	if err != nil {
		return run.Take{}, fmt.Errorf("read the task of run %s: %w", run.ShortID(r.ID), err)
	}
	take := run.Take{
		ID:           r.ID,
		Task:         task.Spoken(),
		Choice:       r.Choice,
		Mode:         r.Mode,
		Env:          r.Terms.Environment.Env,
		OutputSchema: r.Terms.OutputSchema,
		Silence:      r.Terms.Silence,
		Tools:        r.ServerTools(),
		Denied:       r.DeniedActions,
		Steps:        steps.Steps,
		Finished:     r.Status == run.Completed,
	}
	take.Secrets = r.Terms.Environment.Secrets
	space, err := db.Space(ctx, r.SpaceID)
	if err != nil {
		return run.Take{}, err
	}
	if len(space.Repos) > 0 {
		take.Setup = space.Repos[0].Setup
	}
	if take.Steers, err = steersOf(ctx, db, r, steps.SteerSteps); err != nil {
		return run.Take{}, err
	}
	take.Subagents, err = subagentsOf(ctx, db, r.ID)
	return take, err
}

// steersOf pairs the messages that steered a run with the steps at which its agent got them.
func steersOf(ctx context.Context, db store.Reader, r run.Run, steps []int) ([]run.PastSteer, error) {
	if len(steps) == 0 {
		return nil, nil
	}
	// A replay has its original's messages, and none of its own.
	if r.Terms.Playback != nil {
		original, err := Take(ctx, db, r.Terms.Playback.Of)
		if errors.Is(err, store.ErrNotFound) {
			return nil, nil
		}
		return original.Steers[:min(len(steps), len(original.Steers))], err
	}
	const maxMessages = 1000
	messages, err := db.Conversation(ctx, r.SpaceID, r.Turn-1, r.Turn, maxMessages)
	if err != nil {
		return nil, err
	}
	messages = slices.DeleteFunc(messages, func(m run.Message) bool { return m.ID == r.MessageID || m.FromAgent || m.Time.Before(r.CreatedAt) })
	var steers []run.PastSteer
	for i := range min(len(steps), len(messages)) {
		steers = append(steers, run.PastSteer{AfterStep: steps[i], Text: messages[i].Spoken()})
	}
	return steers, nil
}

func subagentsOf(ctx context.Context, db store.Reader, runID string) ([]run.PastSubagent, error) {
	subagents, err := db.Subagents(ctx, runID)
	if err != nil {
		return nil, err
	}
	var past []run.PastSubagent
	for _, subagent := range subagents {
		task, err := db.Message(ctx, subagent.MessageID)
		if err != nil {
			return nil, fmt.Errorf("read the task of a subagent: %w", err)
		}
		past = append(past, run.PastSubagent{ID: subagent.ID, Task: task.Text})
	}
	return past, nil
}

// Compare says whether a replay that has ended reproduces its original. A difference inside a subagent shows at its parent's step.
func Compare(ctx context.Context, db store.Reader, replay run.Run) (run.Comparison, error) {
	playback := replay.Terms.Playback
	if playback == nil {
		return run.Comparison{}, run.Invalidf("run %s is no replay: start one with `dispatch replay %[1]s`", run.ShortID(replay.ID))
	}
	if !replay.Closed() {
		return run.Comparison{}, run.Invalidf("the replay %s is still %s: `dispatch wait %[1]s`", run.ShortID(replay.ID), replay.Status)
	}
	if replay.StartedAt.IsZero() {
		return run.Comparison{}, run.Invalidf("the replay %s could not start, so nothing was compared: %s", run.ShortID(replay.ID), replay.Summary)
	}
	original, err := Take(ctx, db, playback.Of)
	if err != nil {
		return run.Comparison{}, err
	}
	steps, err := Timeline(ctx, db, replay.ID)
	if err != nil {
		return run.Comparison{}, err
	}
	return timeline.Compare(original, steps.Steps, playback.LiveFrom, replay.Status == run.Completed, run.Headline(replay.Summary, 300)), nil
}

// CheckReplayable refuses a run that cannot be replayed, and says why.
func CheckReplayable(ctx context.Context, db store.Reader, r run.Run) error {
	if !r.Closed() {
		return run.Invalidf("run %s is still %s, and its recording is whole once it has ended: `dispatch wait %[1]s`", run.ShortID(r.ID), r.Status)
	}
	steps, err := Timeline(ctx, db, r.ID)
	if err != nil {
		return err
	}
	_, err = steps.After(r.Log, 0)
	return err
}
