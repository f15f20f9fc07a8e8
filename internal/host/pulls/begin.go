package pulls

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/digest"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Admit takes in what a pipeline asks of a PullRequest workflow. It is safe to repeat.
func (s *Service) Admit(ctx context.Context, workflowID string, input contract.PullRequestInput) (pull.Record, error) {
	if (input.Request == nil) == (input.Run == "") {
		return pull.Record{}, run.Invalidf("give either a request, for a new task, or the id of a run")
	}
	active, err := store.PullRequests.Active(ctx, s.DB.Reader)
	if err != nil {
		return pull.Record{}, err
	}
	if i := slices.IndexFunc(active, func(p pull.Record) bool { return p.WorkflowID == workflowID }); i >= 0 {
		return active[i], nil
	}
	if input.Run != "" {
		r, err := runs.FindRun(ctx, s.DB.Reader, input.Run)
		if err != nil {
			return pull.Record{}, err
		}
		return s.openFor(ctx, workflowID, r, input.Options, runs.Caller{Name: "pipeline", UserID: r.ActingUserID})
	}

	request := *input.Request
	caller := runs.Caller{Name: cmp.Or(request.ActingUserID, "pipeline"), UserID: cmp.Or(request.ActingUserID, run.Owner), Unattended: true}
	input.BudgetCents = cmp.Or(input.BudgetCents, request.BudgetCents)
	if err := errors.Join(request.Validate(), input.Validate(caller.UserID)); err != nil {
		return pull.Record{}, err
	}
	if request.Space != "" || request.Fork != nil {
		return pull.Record{}, run.Invalidf("a pull request's task starts in a new space: leave the space and the fork out, or give the id of a run")
	}
	task, err := s.taskOf(ctx, run.DerivedID("pull request", workflowID), request, input.Options, caller)
	if err != nil {
		return pull.Record{}, forgeauth.ExplainRefusal(err)
	}
	task.Draft.WorkflowID = workflowID
	if err := s.Records.Begin(ctx, task); err != nil {
		return pull.Record{}, err
	}
	return s.Records.Get(ctx, task.Draft.ID)
}

// BeginWatched starts the task that an event in a watched repo asks for: work on an issue or a pull request, or a review.
// event is the event's key, and login the person who caused it, whose write access the caller has checked.
func (s *Service) BeginWatched(ctx context.Context, watch pull.Watch, event, login string, item forge.Item, ask pull.Ask) error {
	request := run.Request{
		Workspace: watch.WorkspaceID,
		Repos:     []run.Source{{Location: watch.Repo}},
		Agent:     watch.Agent,
		Choice:    watch.Choice,
		Check:     watch.Check,
		Mode:      run.Chat,
	}
	if item.IsPull {
		request.PullRequest = item.Number
	} else {
		request.Issue = item.Number
		request.Ref = watch.Base
	}
	if ask == pull.AsksForReview && item.IsPull {
		request.Mode = run.Review
	}
	caller := runs.Caller{Name: run.Headline(login, 64), UserID: watch.UserOf(login), Unattended: true}
	request.ActingUserID = caller.UserID
	task, err := s.taskOf(ctx, run.DerivedID(watch.ID, event), request, pull.Options{Base: watch.Base, Draft: watch.Draft, Terms: watch.Terms}, caller)
	if err != nil {
		return err
	}
	task.Event = event
	task.Draft.WatchID = watch.ID
	if task.Draft.Adopted {
		task.Draft.Merge = "" // A person's own pull request is theirs to merge.
		task.Draft.Round.AnswersOnPull = true
	}
	return s.Records.Begin(ctx, task)
}

// taskOf reads what a request names on its forge, and returns the task of a new pull request, or of a review.
func (s *Service) taskOf(ctx context.Context, id string, request run.Request, options pull.Options, caller runs.Caller) (pullrequests.Task, error) {
	found, err := s.connectFor(ctx, request, caller.UserID, github.Manage)
	if err != nil {
		return pullrequests.Task{}, err
	}
	defer found.Close()
	draft := draftOf(id, found.Where, caller.UserID, options)
	draft.WorkspaceID = found.workspaceID
	draft.Round = &pull.Round{Cause: "its task"}
	draft.Issue = request.Issue
	draft.Review = request.PullRequest != 0 && cmp.Or(request.Mode, run.Review) == run.Review
	if !draft.Review && cmp.Or(request.Mode, run.Chat) != run.Chat {
		return pullrequests.Task{}, run.Invalidf("a pull request's agent must change files, which it cannot in %s mode: leave the mode out", request.Mode)
	}

	switch {
	case request.PullRequest != 0:
		// What was said is marked as handled before it is read, so that a comment in between is heard twice, and not missed.
		if err := adopt(ctx, found.Connection, &draft, request.PullRequest); err != nil {
			return pullrequests.Task{}, err
		}
		read, err := digest.NewReader(found).Conversation(ctx, forge.Item{Number: request.PullRequest, IsPull: true})
		if err != nil {
			return pullrequests.Task{}, err
		}
		request.Repos = found.atPullRequest(request.PullRequest, draft.Branch)
		request.Prompt = cmp.Or(request.Prompt, pullTask(read, draft.Base, draft.Review))
	case request.Issue != 0:
		read, err := s.readIssue(ctx, found, &request, caller.UserID)
		if err != nil {
			return pullrequests.Task{}, err
		}
		for _, commentID := range read.CommentIDs {
			draft.Handled = append(draft.Handled, CommentKey(read.Issue.Item, commentID))
		}
		draft.Title = cmp.Or(draft.Title, run.Headline(read.Issue.Title, pull.MaxTitle))
		request.Prompt += "\n\n" + handOver
	default:
		line, _, _ := strings.Cut(strings.TrimSpace(request.Prompt), "\n")
		draft.Title = cmp.Or(draft.Title, run.Headline(line, titleLength))
		request.Prompt += "\n\n" + handOver
	}
	return pullrequests.Task{Draft: draft, Request: request, Caller: caller}, nil
}
