// Package pulls takes the steps of the PullRequest workflow, which need a forge and a space's saved work.
//
//   - open.go takes a run's work in, and begin.go the task of a watch or a pipeline. request.go reads the issue or the pull request that a request names.
//   - inspect.go reads the forge, and decide.go says what follows from that.
//   - takein.go gives a round's space the branch as people have left it.
//   - publish.go and push.go bring a round's work to the forge, and answer.go and review.go its words.
//   - merge.go merges.
//
// Any step may be cut off and repeated. So before it changes anything on a forge, it looks whether that has been done:
// a push by the branch's commit, a pull request by its branch, and a comment by the marker that ends it.
package pulls

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/digest"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/keylock"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Service takes the steps of pull requests on one host. It is safe for concurrent use.
type Service struct {
	DB      *store.Store
	Records *pullrequests.Service
	Runs    *runs.Service
	Hosts   *hosts.Service
	Forge   *forgeauth.Service
	Spaces  *spaces.Manager
	Trees   *worktree.Manager

	// steps has a lock for each pull request, so that a step which Temporal has given up ends before its repetition begins.
	steps keylock.Locks
}

const (
	// stepTimeout bounds one step. It leaves time for a large push.
	stepTimeout = 30 * time.Minute
	// troubleLimit is how long a step may keep failing before people are told. It is still tried again after that.
	troubleLimit = 15 * time.Minute
	// The forge is asked again after half the time for which nothing has changed, within these bounds. A change that
	// the poller or a webhook sees ends the wait at once. They do not see a check's result without a webhook.
	shortestWait    = time.Second
	longestBusyWait = 5 * time.Minute
	longestIdleWait = 6 * time.Hour
)

// visit is one step of one pull request.
type visit struct {
	*Service
	p      pull.Record
	forge  *forgeauth.Connection
	reader *digest.Reader
}

// step takes a step for a workflow. A failure that is not the database's becomes the record's Problem, and a wait.
func (s *Service) step(ctx context.Context, id, workflowID string, take func(*visit, context.Context) (contract.PullRequestStep, error)) (contract.PullRequestStep, error) {
	release, err := s.steps.Take(ctx, id)
	if err != nil {
		return contract.PullRequestStep{}, err
	}
	defer release()
	v := &visit{Service: s}
	if v.p, err = s.Records.Get(ctx, id); err != nil {
		return contract.PullRequestStep{}, err
	}
	if v.p.Status.Ended() || v.p.WorkflowID != workflowID {
		return contract.PullRequestStep{Action: contract.End, State: v.p.PullRequest}, nil
	}

	bounded, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	next, err := take(v, bounded)
	if v.forge != nil {
		v.forge.Close()
	}
	_, fromDatabase := errors.AsType[store.QueryError](err)
	switch {
	case err == nil && v.p.Problem != "" && next.Action != contract.Publish && next.Action != contract.Merge:
		err = s.Records.Update(ctx, &v.p, func(p *pull.Record) { p.Problem = "" })
	case err != nil && !fromDatabase && ctx.Err() == nil && !errors.Is(err, pullrequests.ErrChanged):
		next, err = v.noteProblem(ctx, err)
	}
	if errors.Is(err, pullrequests.ErrChanged) {
		next, err = lookAgain, nil
	}
	if v.p.Status.Ended() {
		next = contract.PullRequestStep{Action: contract.End}
	}
	// A round that is stuck has no run, and may stay so for longer than one history lasts.
	if next.Action == contract.AwaitChange && v.p.Round != nil && v.p.Status != pull.Stuck {
		next.Action = contract.AwaitRound
	}
	next.State = v.p.PullRequest
	return next, err
}

// lookAgain has the workflow inspect the pull request again at once.
var lookAgain = contract.PullRequestStep{Action: contract.AwaitChange}

// waitSince returns the step that waits for a change, longer the more time has passed since the last one.
func waitSince(changed time.Time, longest time.Duration) contract.PullRequestStep {
	return contract.PullRequestStep{Action: contract.AwaitChange, Wait: min(max(time.Since(changed)/2, shortestWait), longest)}
}

// isRefusal reports whether an error is one that waiting cannot mend.
func isRefusal(err error) bool { return run.IsInvalid(err) || forge.Refusal(err).Status != 0 }

// noteProblem records why a step failed, and returns the wait before the next try.
func (v *visit) noteProblem(ctx context.Context, problem error) (contract.PullRequestStep, error) {
	err := v.Records.Update(ctx, &v.p, func(p *pull.Record) {
		if p.Problem == "" {
			p.ProblemSince = time.Now().UTC()
		}
		p.Problem = run.Headline(forgeauth.ExplainRefusal(problem).Error(), 600)
	})
	if err == nil && (isRefusal(problem) || time.Since(v.p.ProblemSince) > troubleLimit) {
		err = v.Records.SetStatus(ctx, &v.p, pull.Stuck, "It cannot go on: "+v.p.Problem)
	}
	next := waitSince(v.p.ProblemSince, troubleLimit)
	if limited, ok := errors.AsType[*forge.Error](problem); ok {
		next.Wait = max(next.Wait, time.Until(limited.RetryAt))
	}
	return next, err
}

func (v *visit) actor() forgeauth.Actor {
	return forgeauth.Actor{UserID: v.p.UserID, WorkspaceID: v.p.WorkspaceID}
}

// connect gives the visit its client.
func (v *visit) connect(ctx context.Context) (err error) {
	if v.forge, err = v.Forge.Connect(ctx, v.actor(), v.p.Upstream, github.Manage); err == nil {
		v.reader = digest.NewReader(v.forge)
	}
	return err
}

// permit asks the policy about an action of the workflow. what completes the sentence "A rule denies …".
// It returns a *run.InvalidError unless the action may happen.
func (v *visit) permit(ctx context.Context, class policy.Class, what string) error {
	rules, err := v.DB.Rules(ctx, v.p.WorkspaceID, v.p.Template.AgentID, v.p.SpaceID)
	if err != nil {
		return fmt.Errorf("read the policy's rules: %w", err)
	}
	decision := policy.DecideClass(policy.Context{Rules: rules}, class)
	granted := (v.p.Granted && decision.Rule.Scope == policy.ScopeDefault) || (v.p.AskedByAgent && class == policy.PRCreate)
	switch {
	case decision.Effect == policy.Deny:
		return run.Invalidf("the rule %s forbids %s: change it with `dispatch policy set`, and then resume the pull request", decision.Rule, what)
	case decision.Effect == policy.Prompt && !granted && !v.p.Approved:
		return run.Invalidf("the rule %s wants approval for %s: resume the pull request to give it", decision.Rule, what)
	}
	return nil
}

// holdIfRefused keeps a push or a merge that was refused from being tried again until something changes. It returns any other error as it is.
func (v *visit) holdIfRefused(ctx context.Context, err error) (contract.PullRequestStep, error) {
	if isRefusal(err) {
		refusal := run.Headline(forgeauth.ExplainRefusal(err).Error(), 600)
		err = v.Records.Update(ctx, &v.p, func(p *pull.Record) { p.Refusal = refusal })
	}
	return lookAgain, err
}
