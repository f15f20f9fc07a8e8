package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway"
	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/gateway/mcpproxy"
	"github.com/dispatch/dispatch/internal/gateway/tape"
	"github.com/dispatch/dispatch/internal/gateway/tools"
	"github.com/dispatch/dispatch/internal/host/models"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
)

// runGateway is one run's gateway, with the parts behind it. It is the only way out of the run's sandbox:
// to the model, to Dispatch's tools and other MCP servers, to the repos' upstreams and to the network.
type runGateway struct {
	server *gateway.Gateway
	// ledger meters the run's model calls.
	ledger *ledger.Ledger
	// guard applies the run's policy, and asks a person where that calls for an approval.
	guard *approval.Guard
	git   *gitgate.Gate
	proxy *egress.Proxy
	mcp   *mcpproxy.Proxy
	// tape records the run. For a replay it plays original.
	tape     *tape.Tape
	original run.Take
	// closePorts ends the forwarding of ports.
	closePorts context.CancelFunc

	// secrets finds the values of the run's secrets, and masker masks all of those: the agent's and the MCP servers'.
	secrets keyring.Secrets
	masker  mask.Masker
}

// openGateway starts to serve a run's gateway on the socket in its folder. ctx must last as long as the gateway does.
func (rn *Runner) openGateway(ctx context.Context, r run.Run, b brief, plan models.Plan) (*runGateway, error) {
	g := &runGateway{ledger: ledger.New(ctx, rn.db, r), guard: rn.newGuard(r, b)}
	if err := rn.loadSecrets(ctx, r, b, g); err != nil {
		return nil, err
	}
	earlier, err := rn.trees.Fingerprints(r.SpaceID)
	if err != nil {
		return nil, err
	}
	g.masker = g.masker.WithEarlier(earlier)
	if err := rn.openTape(ctx, r, g); err != nil {
		return nil, err
	}
	guard := g.guard
	g.git, err = gitgate.New(rn.gitConfig(r, b, g))
	if err != nil {
		return nil, fmt.Errorf("open the run's git gateway: %w", err)
	}
	g.proxy = egress.New(rn.proxyConfig(ctx, r, b, g))
	g.mcp = mcpproxy.New(rn.mcpConfig(ctx, r, b, g))
	toolServer := tools.Handler(tools.Config{
		Run:         r,
		Runs:        rn.runs,
		Automations: rn.automations,
		Recall:      rn.recall,
		Forge:       rn.forge,
		Guard:       guard,
		Environment: b.Environment,
		Tape:        g.tape,
		Check:       func(ctx context.Context) error { return rn.checkGoal(ctx, r.ID) },
	})
	if r.Status == run.Running {
		// An earlier server started the agent, which may be waiting for approvals that were asked for then.
		if err := guard.Resume(ctx); err != nil {
			slog.Warn("the approvals that a restart cut off could not be taken over", "run", r.ID, "error", err)
		}
	}
	g.server, err = gateway.Open(gateway.Config{
		Socket:  rn.folderOf(r.ID).socket(),
		Token:   b.Launch.Token,
		Targets: plan.Targets,
		Serving: r.Serving(),
		Effort:  r.Effort,
		Catalog: rn.models.Catalog,
		Ledger:  g.ledger,
		Log:     slog.With("run", r.ID),
		Git:     g.git,
		Proxy:   g.proxy,
		MCP:     g.mcp,
		Secrets: g.masker,
		Tape:    g.tape,
		Tools:   toolServer,
	})
	if err != nil {
		guard.Close()
		return nil, errors.Join(err, g.proxy.Close())
	}

	ports, closePorts := context.WithCancel(ctx)
	g.closePorts = closePorts
	servicesDoor := ""
	if r.Subagent() {
		servicesDoor = rn.folderOf(serviceOwner(r)).door()
	}
	if err := rn.environments.ServePorts(ports, rn.folderOf(r.ID).gateway(), b.Environment, servicesDoor); err != nil {
		return nil, errors.Join(err, g.close())
	}
	return g, nil
}

// loadSecrets gives a gateway the run's secrets, if it has any.
func (rn *Runner) loadSecrets(ctx context.Context, r run.Run, b brief, g *runGateway) (err error) {
	holdsSecrets := func(server environment.Server) bool { return len(server.Secrets) > 0 }
	if len(b.Environment.Secrets) == 0 && !slices.ContainsFunc(b.Environment.MCP, holdsSecrets) {
		return nil
	}
	if g.secrets, err = rn.keys.Secrets(ctx, rn.db.Reader, r, nil); err != nil {
		return err
	}
	values := slices.Collect(maps.Values(runenv.Values(g.secrets, b.Environment.Secrets, false)))
	for _, server := range b.Environment.MCP {
		values = slices.AppendSeq(values, maps.Values(runenv.Values(g.secrets, server.Secrets, server.FromTeam)))
	}
	g.masker = mask.New(values)
	return nil
}

// waitingFor says why the gateway is keeping the agent waiting, or returns "".
func (g *runGateway) waitingFor() string { return cmp.Or(g.ledger.WaitingFor(), g.mcp.WaitingFor()) }

// close returns once every model call has been metered, and every token that was minted for a single action is revoked.
func (g *runGateway) close() error {
	g.guard.Close()
	g.closePorts()
	serverErr := g.server.Close()
	g.mcp.Close()
	proxyErr := g.proxy.Close()
	g.git.Close()
	return errors.Join(serverErr, proxyErr)
}

func (rn *Runner) newGuard(r run.Run, b brief) *approval.Guard {
	guard := &approval.Guard{DB: rn.db, Run: r, Place: b.policyContext()}
	if b.Sandboxed {
		// A sandboxed agent cannot get around the gateway, so these actions are judged there, when they really happen.
		guard.Enforced = []policy.Class{policy.NetworkEgress}
		if len(r.Remotes) > 0 {
			guard.Enforced = append(guard.Enforced, policy.GitPush)
		}
	}
	return guard
}

// proxyConfig configures the proxy through which a run reaches the network. Refusals are recorded for as long as lifetime lasts.
func (rn *Runner) proxyConfig(lifetime context.Context, r run.Run, b brief, g *runGateway) egress.Config {
	network := rn.host.Network.Host
	if !b.OwnCache {
		// A server of data format 1 started this agent. It does not trust the proxy's certificate, so its tunnels must not be opened.
		network.Authority = nil
	}
	return egress.Config{
		Token: b.Launch.Token,
		Lists: b.Network,
		Host:  network,
		Permit: func(ctx context.Context, host string) error {
			if playback := r.Terms.Playback; playback != nil && !playback.Network {
				if err := rn.holdBack(ctx, r, g, host); err != nil {
					return err
				}
			}
			return g.guard.Permit(ctx, hostRequest(host))
		},
		Refused: func(refusal egress.Refusal) {
			if err := rn.recordRefusal(lifetime, r.ID, refusal, b.Sandboxed); err != nil {
				slog.Warn("a refused host could not be recorded", "run", r.ID, "host", refusal.Host, "error", err)
			}
		},
	}
}

// hostRequest asks the policy whether a run may connect to a host.
func hostRequest(host string) approval.Request {
	return approval.Request{
		Key:    "host " + host,
		Final:  true,
		Class:  policy.NetworkEgress,
		Action: run.Action{Kind: run.ActionFetch, Tool: "the network", Command: host},
	}
}

// recordRefusal stores an event the first time that a run is refused a host.
// An agent without a sandbox can go around the proxy, so for such an agent the event is only a note, and not a violation.
func (rn *Runner) recordRefusal(ctx context.Context, runID string, refusal egress.Refusal, sandboxed bool) error {
	event := run.Event{Type: run.EventViolation, Code: "hostRefused", Name: refusal.Host, Text: refusal.Reason}
	if !sandboxed {
		event.Type = run.EventDebug
	}
	return runs.RecordRefusedHost(ctx, rn.db, runID, refusal.Host, event)
}

// gitConfig configures the part of the gateway through which a run fetches from and pushes to its repos' upstreams.
func (rn *Runner) gitConfig(r run.Run, b brief, g *runGateway) gitgate.Config {
	guard := g.guard
	actor := forgeauth.Actor{RunID: r.ID, UserID: r.ActingUserID, WorkspaceID: r.WorkspaceID}
	return gitgate.Config{
		Repos:   gitRepos(r, b),
		Dir:     rn.folderOf(r.ID).git(),
		Objects: func(string) []string { return b.Objects },
		Access: func(ctx context.Context, repo gitgate.Repo, write bool) (gitgate.Access, error) {
			if err := rn.holdBack(ctx, r, g, "the upstream of "+repo.Name); err != nil {
				return gitgate.Access{}, err
			}
			need := github.Read
			if write {
				need = github.Push
			}
			return rn.forge.Access(ctx, actor, repo.Upstream, need)
		},
		Refreshed: func(ctx context.Context, repo gitgate.Repo, upstream git.Git) error {
			return rn.trees.NoteUpstream(ctx, r.SpaceID, repo.Name, upstream)
		},
		Review: func(ctx context.Context, repo gitgate.Repo, objects string, tips, known []string) ([]lfs.Source, error) {
			return rn.trees.ReviewPush(ctx, r.SpaceID, repo.Name, objects, tips, known)
		},
		Permit: func(ctx context.Context, push gitgate.Push) error { return guard.Permit(ctx, pushRequest(push)) },
		Pushed: func(ctx context.Context, push gitgate.Push) { guard.Done(ctx, pushRequest(push)) },
	}
}

// gitRepos lists a run's worktrees with their upstreams. It includes those that have none,
// so that the gateway can tell an agent who fetches or pushes there why that cannot work.
func gitRepos(r run.Run, b brief) []gitgate.Repo {
	var repos []gitgate.Repo
	for _, name := range b.Trees {
		repo := gitgate.Repo{Name: name}
		if remote, found := remoteOf(r, name); found {
			repo.Upstream = remote.Upstream
		}
		repos = append(repos, repo)
	}
	return repos
}

// remoteOf returns what the origin of one of a run's worktrees stands for, if it has one.
func remoteOf(r run.Run, treeName string) (run.Remote, bool) {
	for _, remote := range r.Remotes {
		if remote.Name == treeName {
			return remote, true
		}
	}
	return run.Remote{}, false
}

// pushRequest asks the policy whether a run may make a push.
func pushRequest(push gitgate.Push) approval.Request {
	return approval.Request{
		Key:     "push " + push.Key(),
		Class:   policy.GitPush,
		Action:  run.Action{Kind: run.ActionOther, Tool: approval.PushTool, Command: push.String()},
		Drastic: slices.ContainsFunc(push.Updates, func(update gitgate.Update) bool { return update.Forced || update.Deleted }),
	}
}
