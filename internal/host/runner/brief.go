package runner

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/platform/atomicfile"
	"github.com/dispatch/dispatch/internal/sandbox"
)

// brief is what an agent was started with. It is written once, before the start, and a later
// server reads it back, so the journal is always replayed against the very same launch.
type brief struct {
	Launch        adapter.Launch  `json:"launch"`
	Opening       adapter.Message `json:"opening"`
	Session       run.Session     `json:"session"`
	SteersMidTurn bool            `json:"steersMidTurn"`
	Policy        sandbox.Policy  `json:"policy"`
	Sandboxed     bool            `json:"sandboxed"`
	// Trees names the worktrees.
	Trees []string `json:"trees"`
	// Cache is the space's folder of packages, and Objects are the mirrors' object folders.
	Cache   string         `json:"cache"`
	Objects []string       `json:"objects"`
	Network []team.Network `json:"network"`
	// OwnCache is false in a format-1 brief, whose Cache is the whole workspace's.
	OwnCache bool `json:"ownCache"`
}

func (b brief) place() policy.Context {
	l := b.Launch
	return policy.Context{ReadOnly: l.ReadOnly, Dir: l.Dir, Roots: l.Roots, Home: l.Home, Scratch: []string{l.Home, b.Policy.Temp, b.Cache}}
}

func (h *Runner) briefing(ctx context.Context, r run.Run, key credential.Credential, started bool) (b brief, err error) {
	f := h.folder(r.ID)
	data, err := os.ReadFile(f.brief())
	if err == nil {
		err = json.Unmarshal(data, &b)
	}
	if err == nil && (started || b.OwnCache) {
		return b, nil
	}
	if started {
		return b, run.Failf(run.ProcessLost, "The record of the agent's launch cannot be read: %v", err)
	}
	if h.NoBox != nil {
		return b, launchFailure(ctx, h.NoBox)
	}
	space, ok := h.Trees.Lookup(r.SpaceID)
	if !ok {
		return b, launchFailure(ctx, errors.New("its worktree is gone"))
	}
	if b, err = h.compose(ctx, r, space); err != nil {
		return b, err
	}
	b.Cache, b.OwnCache = space.Cache(), true
	b.Launch.Subscription = key.Subscription
	if err := h.write(f, r, &b); err != nil {
		return b, launchFailure(ctx, err)
	}
	return b, nil
}

func (h *Runner) write(f folder, r run.Run, b *brief) error {
	address, err := h.Box.GatewayAddress()
	if err != nil {
		return err
	}
	b.Launch.Gateway, b.Launch.Token, b.Launch.ConfigDir = "http://"+address, run.NewGatewayToken(), f.config()
	process, err := h.Adapters[r.Adapter].Process(b.Launch)
	if err != nil {
		return err
	}
	b.SteersMidTurn = process.SteersMidTurn
	for _, dir := range []string{f.shim(), f.config(), f.gateway(), b.Cache} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	return atomicfile.Write(f.brief(), data, atomicfile.Options{})
}
