package tools

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/transcript"
)

type job struct {
	Prompt string `json:"prompt" jsonschema:"the whole job, and what to report: the subagent sees nothing of your conversation"`
	Write  bool   `json:"write,omitempty" jsonschema:"let it change files; those that write take turns, and the others only read"`
}

func (t toolbox) task(ctx context.Context, j job) (string, error) {
	child, err := t.Runs.Spawn(ctx, t.Run, callKey(ctx), j.Prompt, j.Write)
	if err != nil {
		return "", err
	}
	if child, err = t.Runs.AwaitChain(ctx, child); err != nil {
		return "", err
	}
	if !child.Delivered {
		return "", fmt.Errorf("the subagent did not deliver (%s): %s", child.Outcome(), child.Summary)
	}
	var words transcript.Transcript
	err = t.db.EachEvent(ctx, child.ID, words.Add)
	return run.Clip(cmp.Or(words.LastWords(), child.Summary), 60_000), err
}
