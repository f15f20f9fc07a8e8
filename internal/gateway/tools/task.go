package tools

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
)

type job struct {
	Prompt string `json:"prompt" jsonschema:"the whole job, and what to report: the subagent sees nothing of your conversation"`
	Write  bool   `json:"write,omitempty" jsonschema:"let it change files; those that write take turns, and the others only read"`
	Agent  string `json:"agent,omitempty" jsonschema:"the name of a subagent that the repo defines, if your instructions list any"`
}

// defined applies the repo's definition of a subagent to a job that names one.
func (t toolbox) defined(j job) (job, error) {
	if j.Agent == "" {
		return j, nil
	}
	for _, definition := range t.Environment.Subagents {
		if strings.EqualFold(definition.Name, j.Agent) {
			j.Prompt = prompt.Delegate(definition, j.Prompt)
			j.Write = j.Write && definition.MayWrite()
			return j, nil
		}
	}
	return j, fmt.Errorf("the repo defines no subagent %q: leave agent out, or use one that your instructions list", j.Agent)
}

func (t toolbox) task(ctx context.Context, j job) (string, error) {
	j, err := t.defined(j)
	if err != nil {
		return "", err
	}
	child, err := t.spawn(ctx, j)
	if err != nil {
		return "", err
	}
	if child, err = t.Runs.AwaitChain(ctx, child); err != nil {
		return "", err
	}
	var words transcript.Transcript
	if err := t.db.EachEvent(ctx, child.ID, words.Add); err != nil {
		return "", err
	}
	report := run.Clip(words.LastWords(), 60_000)
	if !child.Delivered {
		return "", fmt.Errorf("the subagent did not deliver: %s\nIts last words: %s", child.Summary, cmp.Or(report, "none"))
	}
	return cmp.Or(report, child.Summary), nil
}

// spawn returns the subagent of this call. Where calls have no ids, the same job joins a subagent that is still at it,
// but never gets the report of one that has ended: the files may have changed since.
func (t toolbox) spawn(ctx context.Context, j job) (run.Run, error) {
	key, byID := callKey(ctx)
	for round := 0; ; round++ {
		parent := t.Run
		if !t.Tape.Playing() {
			parent.Terms.Playback = nil // A replay that has gone live gets real subagents.
		}
		child, err := t.Runs.Spawn(ctx, parent, fmt.Sprint(round, " ", key), j.Prompt, j.Write)
		if err == nil && child.Closed() {
			child, err = t.db.LastAttempt(ctx, child.ChainID)
		}
		if err != nil || byID || !child.Closed() {
			return child, err
		}
	}
}
