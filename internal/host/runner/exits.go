package runner

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway"
	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/gateway/tools"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree/lfs"
)

// exits are all the ways out of one run's sandbox: to its model, our tools, its upstreams and the network.
type exits struct {
	ledger  *ledger.Ledger
	guard   *approval.Guard
	git     *gitgate.Gate
	proxy   *egress.Proxy
	gateway *gateway.Gateway
}

func (h *Runner) openExits(life context.Context, r run.Run, b brief, key credential.Credential, source string) (e *exits, err error) {
	e = &exits{ledger: ledger.New(life, h.DB, r), guard: &approval.Guard{DB: h.DB, Run: r, Place: b.place()}}
	if b.Sandboxed {
		if e.guard.Enforced = []policy.Class{policy.NetworkEgress}; len(r.Remotes) > 0 {
			e.guard.Enforced = append(e.guard.Enforced, policy.GitPush)
		}
	}
	if e.git, err = gitgate.New(h.gitConfig(r, b, e.guard)); err != nil {
		return nil, err
	}
	e.proxy = egress.New(egress.Config{
		Token: b.Launch.Token, Lists: b.Network, Host: h.proxyHost(b),
		Permit: func(ctx context.Context, host string) error {
			return e.guard.Permit(ctx, approval.Request{
				Key: "host " + host, Final: true, Class: policy.NetworkEgress, Action: run.Action{Kind: run.ActionFetch, Tool: "the network", Command: host},
			})
		},
		Refused: func(refusal egress.Refusal) { h.recordRefusal(life, r.ID, refusal, b.Sandboxed) },
	})
	config := gateway.Config{
		Socket: h.folder(r.ID).socket(), Token: b.Launch.Token, Prices: h.Prices, Ledger: e.ledger, Log: slog.With("run", r.ID), Git: e.git, Proxy: e.proxy,
		Tools:    tools.Handler(tools.Config{Run: r, Runs: h.Runs, Automations: h.Automations, Recall: h.Recall, Forge: h.Forge, Guard: e.guard, Check: func(ctx context.Context) error { return h.check(ctx, r) }}),
		Upstream: gateway.Upstream{Credential: key},
	}
	if key.Refresh != nil {
		config.Upstream.Renew = func(ctx context.Context) (string, error) { return h.Keys.Current(ctx, key) }
	}
	// A member's own base URL must not lead into the server's network.
	config.Upstream.PublicOnly = source == credential.FromCaller && key.BaseURL != "" && r.ActingUserID != run.Owner
	if r.Status == run.Running {
		if err := e.guard.Resume(life); err != nil {
			slog.Warn("the approvals that a restart cut off could not be taken over", "run", r.ID, "error", err)
		}
	}
	if e.gateway, err = gateway.Open(config); err != nil {
		e.guard.Close()
		return nil, errors.Join(err, e.proxy.Close())
	}
	return e, nil
}

// close returns once every model call is booked, and every token that was minted for one action is revoked.
func (e *exits) close() error {
	e.guard.Close()
	defer e.git.Close()
	return errors.Join(e.gateway.Close(), e.proxy.Close())
}

// gitRepos includes the worktrees that have no upstream, so that a fetch or a push there is told why it cannot work.
func gitRepos(r run.Run, b brief) (repos []gitgate.Repo) {
	for _, name := range b.Trees {
		repo := gitgate.Repo{Name: name}
		if i := slices.IndexFunc(r.Remotes, func(remote run.Remote) bool { return remote.Name == name }); i >= 0 {
			repo.Upstream = r.Remotes[i].Upstream
		}
		repos = append(repos, repo)
	}
	return repos
}

func (h *Runner) gitConfig(r run.Run, b brief, guard *approval.Guard) gitgate.Config {
	return gitgate.Config{
		Repos: gitRepos(r, b), Dir: h.folder(r.ID).git(), Objects: func(string) []string { return b.Objects },
		Access: func(ctx context.Context, repo gitgate.Repo, write bool) (gitgate.Access, error) {
			need := github.Read
			if write {
				need = github.Push
			}
			return h.Forge.Access(ctx, forgeauth.Actor{RunID: r.ID, UserID: r.ActingUserID}, repo.Upstream, need)
		},
		Refreshed: func(ctx context.Context, repo gitgate.Repo, upstream git.Git) error {
			return h.Trees.NoteUpstream(ctx, r.SpaceID, repo.Name, upstream)
		},
		Review: func(ctx context.Context, repo gitgate.Repo, objects string, tips, known []string) ([]lfs.Source, error) {
			return h.Trees.ReviewPush(ctx, r.SpaceID, repo.Name, objects, tips, known)
		},
		Permit: func(ctx context.Context, push gitgate.Push) error { return guard.Permit(ctx, pushRequest(push)) },
		Pushed: func(ctx context.Context, push gitgate.Push) { guard.Done(ctx, pushRequest(push)) },
	}
}

func pushRequest(push gitgate.Push) approval.Request {
	return approval.Request{
		Key: "push " + push.Key(), Class: policy.GitPush, Action: run.Action{Kind: run.ActionOther, Tool: approval.PushTool, Command: push.String()},
		Drastic: slices.ContainsFunc(push.Updates, func(u gitgate.Update) bool { return u.Forced || u.Deleted }),
	}
}

// recordRefusal stores one event for each refused host. Without a sandbox nothing holds the agent to the refusal, so it is only a note.
func (h *Runner) recordRefusal(ctx context.Context, runID string, refusal egress.Refusal, sandboxed bool) {
	const maxRefusedHosts = 100
	event := run.Event{Type: run.EventViolation, Code: "hostRefused", Name: refusal.Host, Text: refusal.Reason}
	if !sandboxed {
		event.Type = run.EventDebug
	}
	err := h.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, runID)
		if err != nil || r.Closed() || len(r.RefusedHosts) >= maxRefusedHosts || slices.Contains(r.RefusedHosts, refusal.Host) {
			return err
		}
		r.RefusedHosts = append(r.RefusedHosts, refusal.Host)
		if err := tx.PutRun(ctx, r); err != nil {
			return err
		}
		return tx.Append(ctx, runID, event)
	})
	if err != nil {
		slog.Warn("a refused host could not be recorded", "run", runID, "host", refusal.Host, "error", err)
	}
}
