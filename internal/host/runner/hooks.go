package runner

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/hook"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/driver"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/sandbox/shim/door"
)

// maxHookOutput is how much of the end of each of a hook's streams is read.
const maxHookOutput = 64 << 10

// repoHooks runs a repo's hooks in its agent's sandbox, through the door. It implements driver.Hooks.
type repoHooks struct {
	hooks []agentsetup.Hook
	door  string
	// sessionID and dir go into each hook's input.
	sessionID, dir string
	secrets        mask.Masker
}

// hooksFor returns the hooks that the driver must run for an agent, or nil if there are none.
func (a *attachment) hooksFor(r run.Run, b brief) driver.Hooks {
	if len(b.Environment.Hooks) == 0 || acpagent.IsClaudeCode(r.Choice) {
		return nil
	}
	hooks := b.Environment.Hooks
	if r.Subagent() {
		// As in Claude Code, a subagent has only the hooks around its tool calls.
		hooks = slices.DeleteFunc(slices.Clone(hooks), func(h agentsetup.Hook) bool { return h.Event != hook.PreToolUse && h.Event != hook.PostToolUse })
	}
	return repoHooks{hooks: hooks, door: a.folder.door(), sessionID: r.ID, dir: b.Launch.Dir, secrets: a.gateway.masker}
}

func (h repoHooks) Match(inputs []hook.Input) bool {
	return slices.ContainsFunc(inputs, func(input hook.Input) bool {
		return slices.ContainsFunc(h.hooks, func(one agentsetup.Hook) bool { return hook.Matches(one, input) })
	})
}

func (h repoHooks) Run(ctx context.Context, inputs []hook.Input) (outcome hook.Outcome) {
	for _, input := range inputs {
		input.SessionID = h.sessionID
		input.Dir = h.dir
		for _, one := range h.hooks {
			if hook.Matches(one, input) {
				h.runOne(ctx, one, input, &outcome)
			}
		}
	}
	return outcome
}

func (h repoHooks) runOne(ctx context.Context, one agentsetup.Hook, input hook.Input, outcome *hook.Outcome) {
	timeout := hook.DefaultTimeout
	if one.TimeoutSeconds > 0 {
		timeout = min(timeout, time.Duration(one.TimeoutSeconds)*time.Second)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	encoded, err := json.Marshal(input)
	if err != nil {
		outcome.Fail(one, err.Error())
		return
	}
	program := door.Program{Argv: []string{"bash", "-c", one.Command}, Env: []string{"CLAUDE_PROJECT_DIR=" + one.Root}, Dir: one.Root}
	stdout := proc.Tail{Limit: maxHookOutput}
	stderr := proc.Tail{Limit: maxHookOutput}
	status, err := door.Run(ctx, h.door, program, encoded, &stdout, &stderr)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		outcome.Fail(one, "it took longer than "+run.Duration(timeout).String())
	case err != nil:
		outcome.Fail(one, err.Error())
	default:
		outcome.Add(one, status, h.secrets.Text(stdout.String()), h.secrets.Text(stderr.String()))
	}
}
