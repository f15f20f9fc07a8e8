package pulls

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// pushLag is how long a forge may go on showing a pull request's old head after a push.
const pushLag = time.Minute

// Inspect reads the forge, and says what a pull request's workflow does next. If that is a round, it creates its run.
func (s *Service) Inspect(ctx context.Context, id, workflowID string) (contract.PullRequestStep, error) {
	return s.step(ctx, id, workflowID, (*visit).inspect)
}

func (v *visit) inspect(ctx context.Context) (contract.PullRequestStep, error) {
	var last run.Run
	if v.p.Round != nil {
		chains, err := pullrequests.RoundRuns(ctx, v.DB.Reader, *v.p.Round)
		if err != nil {
			return lookAgain, err
		}
		last = chains[len(chains)-1]
		if !last.Closed() {
			return v.awaitRound(ctx, last)
		}
	}

	s, err := v.readState(ctx)
	if err != nil || v.p.Status.Ended() {
		return lookAgain, err
	}
	unfinished := ""
	if round := v.p.Round; round != nil {
		unfinished = whyUnfinished(*round, last)
		if unfinished == "" && v.p.Refusal == "" && round.CollidesWith == "" {
			host, err := v.Hosts.UpOrSelf(ctx, last.Host)
			return contract.PullRequestStep{Action: contract.Publish, Host: host}, err
		}
	}
	// The branch may have been pushed although the pull request could not be opened. The forge then shows no head at all.
	isOpen := v.p.Number != 0
	lagging := s.pull.HeadCommit == v.p.Pushed.Replaced && v.p.Pushed.Replaced != v.p.Pushed.Head && time.Since(v.p.Pushed.At) < pushLag
	if isOpen && lagging {
		return waitSince(v.p.Pushed.At, longestBusyWait), nil
	}
	if isOpen && s.pull.HeadCommit != v.p.Head {
		if err := v.noteNewHead(ctx, s.pull.HeadCommit, unfinished != ""); err != nil {
			return lookAgain, err
		}
		if v.p.Round == nil {
			unfinished = ""
		}
	}
	if err := v.readRest(ctx, &s); err != nil {
		return lookAgain, err
	}
	return v.carryOut(ctx, decide(v.p, s, unfinished, time.Now()), s)
}

// awaitRound returns the step for a round whose run is open. The run's end signals the workflow.
func (v *visit) awaitRound(ctx context.Context, open run.Run) (contract.PullRequestStep, error) {
	next := contract.PullRequestStep{Action: contract.AwaitRound, Wait: longestIdleWait}
	if open.Status == run.Pending && open.Starter == v.p.WorkflowID {
		next.Start = new(contract.RunInfoOf(open.Log))
		return next, nil
	}
	if v.p.Status != pull.Working {
		return next, v.Records.SetStatus(ctx, &v.p, pull.Working, "The agent is at work again, in run "+run.ShortID(open.ID)+".")
	}
	// This ends the run if people have closed the pull request. Nothing else needs the forge now, so a failure can wait.
	_, _ = v.readState(ctx)
	return next, nil
}

// whyUnfinished says why a round's work cannot be published, or returns "". It is posted, so it quotes no error of the server.
func whyUnfinished(round pull.Round, last run.Run) string {
	id := run.ShortID(last.ID)
	switch {
	case round.Failure != "":
		return round.Failure
	case last.Delivered || round.Force || round.PushedByAgent:
		return ""
	case last.GaveUp != "":
		return fmt.Sprintf("The agent gave up, in run %s: %s", id, last.GaveUp)
	}
	return fmt.Sprintf("Run %s ended as %q, so its work was not published. `dispatch show %[1]s` says why.", id, last.Outcome())
}

// readState reads the pull request or, before there is one, its issue. If that has been merged or closed, it ends the record.
func (v *visit) readState(ctx context.Context) (s sight, err error) {
	if err := v.connect(ctx); err != nil {
		return s, err
	}
	if v.p.Number == 0 {
		if v.p.Issue == 0 || v.p.WatchID == "" {
			return s, nil
		}
		issue, err := v.forge.Issue(ctx, forge.Item{Number: v.p.Issue})
		if err != nil || issue.Open {
			return s, err
		}
		return s, v.Records.SetStatus(ctx, &v.p, pull.Closed, "Its issue was closed.")
	}
	if s.pull, err = v.forge.PullRequest(ctx, v.p.Number); err != nil {
		return s, fmt.Errorf("read the pull request: %w", err)
	}
	if s.pull.State == forge.Open {
		return s, v.noteEdits(ctx, s.pull)
	}
	// A review that a person asked to post is posted in any case.
	if v.p.Review && v.p.WatchID == "" {
		return s, nil
	}
	if s.pull.State == forge.Merged {
		return s, v.Records.SetStatus(ctx, &v.p, pull.Merged, "It was merged.")
	}
	return s, v.Records.SetStatus(ctx, &v.p, pull.Closed, "It was closed without a merge.")
}

// noteEdits follows what people have changed of a pull request's title, base and draft mark.
func (v *visit) noteEdits(ctx context.Context, seen forge.PullRequest) error {
	title := run.Headline(seen.Title, pull.MaxTitle)
	if v.p.Title == title && v.p.Base == seen.Base && v.p.Draft == seen.Draft {
		return nil
	}
	return v.Records.Update(ctx, &v.p, func(p *pull.Record) {
		p.Title = title
		p.Base = seen.Base
		p.Draft = seen.Draft
	})
}

// noteNewHead records a commit that a person has pushed. What was approved or refused was another commit.
// If the last round failed, the person has taken over from it.
func (v *visit) noteNewHead(ctx context.Context, head string, roundFailed bool) error {
	err := v.Records.Update(ctx, &v.p, func(p *pull.Record) {
		p.Head = head
		p.ChangedAt = time.Now().UTC()
		p.Approved = false
		if roundFailed && !p.Review {
			p.Round = nil
		}
		if p.Round == nil {
			p.Refusal = ""
		}
	})
	if err != nil || v.p.Round != nil {
		return err
	}
	return v.Records.SetStatus(ctx, &v.p, pull.Checking, "A person has pushed to it.")
}

// settings returns those of the workspace's watch on the repo, or else none.
func (v *visit) settings(ctx context.Context) (pull.WatchSettings, error) {
	watch, _, err := v.DB.WatchOf(ctx, v.p.WorkspaceID, v.p.Upstream)
	return watch.WatchSettings, err
}

// readRest completes a sight with the feedback, the verdicts and the checks.
func (v *visit) readRest(ctx context.Context, s *sight) error {
	if v.p.Review {
		return nil
	}
	watch, watched, err := v.DB.WatchOf(ctx, v.p.WorkspaceID, v.p.Upstream)
	if err != nil {
		return err
	}
	settings := watch.WatchSettings
	// A watch leaves a mention on an issue to the task that the issue has, however that began.
	if v.p.Issue != 0 && (v.p.WatchID != "" || watched) {
		if err := v.readComments(ctx, &s.feedback, settings, forge.Item{Number: v.p.Issue}); err != nil {
			return err
		}
	}
	if v.p.Number == 0 {
		return nil
	}
	if err := v.readComments(ctx, &s.feedback, settings, forge.Item{Number: v.p.Number, IsPull: true}); err != nil {
		return err
	}
	reviews, err := v.forge.Reviews(ctx, v.p.Number)
	if err != nil {
		return fmt.Errorf("read the reviews: %w", err)
	}
	if err := v.readReviews(ctx, &s.feedback, reviews); err != nil {
		return err
	}
	if s.verdicts, err = v.verdictsOf(ctx, reviews); err != nil {
		return err
	}
	if s.checks, err = v.forge.Checks(ctx, s.pull.HeadCommit); err != nil {
		return fmt.Errorf("read the checks: %w", err)
	}
	if s.pull.Mergeability != forge.MergeConflict {
		return nil
	}
	if s.baseHead, err = v.forge.BranchHead(ctx, s.pull.Base); err != nil {
		return fmt.Errorf("read the branch %s: %w", s.pull.Base, err)
	}
	return v.confirmConflict(ctx, s)
}

// carryOut starts the round of a decision, or passes its merge on to the workflow, or stores its status.
func (v *visit) carryOut(ctx context.Context, d decision, s sight) (contract.PullRequestStep, error) {
	if d.wake != noCause {
		wake, err := v.wakeFor(ctx, d.wake, s)
		if err != nil {
			return lookAgain, err
		}
		if err := v.Records.StartRound(ctx, &v.p, wake); err != nil {
			return lookAgain, err
		}
		return v.inspect(ctx)
	}
	// Feedback that a limit holds back stays new.
	ignored := s.feedback.keys
	if s.feedback.text != "" {
		ignored = nil
	}
	if len(ignored) > 0 || v.p.Resumed {
		err := v.Records.Update(ctx, &v.p, func(p *pull.Record) {
			p.Handled = append(p.Handled, ignored...)
			p.Resumed = false
		})
		if err != nil {
			return lookAgain, err
		}
	}
	if d.merge {
		return contract.PullRequestStep{Action: contract.Merge, Commit: s.pull.HeadCommit}, nil
	}
	if d.public && (v.p.Status != d.status || v.p.Reason != run.Headline(d.reason, 600)) {
		if err := v.askForPerson(ctx, d.reason); err != nil {
			return lookAgain, err
		}
	}
	err := v.Records.SetStatus(ctx, &v.p, d.status, d.reason)
	// A forge finds a conflict only some time after the base has moved, and tells nobody.
	unsettled := s.pull.Mergeability == forge.MergeUnknown && !s.pull.Draft
	if d.status == pull.Checking || unsettled {
		return waitSince(v.p.ChangedAt, longestBusyWait), err
	}
	return waitSince(v.p.ChangedAt, longestIdleWait), err
}

// askForPerson says on the forge why the workflow is stuck, if it may comment there.
func (v *visit) askForPerson(ctx context.Context, reason string) error {
	item := forge.Item{Number: v.p.Number, IsPull: true}
	if v.p.Number == 0 {
		item = forge.Item{Number: v.p.Issue}
	}
	if item.Number == 0 || (v.p.Number == 0 && v.p.WatchID == "") {
		return nil
	}
	err := v.permit(ctx, policy.PRPublish, "a comment")
	if err == nil {
		text := "Dispatch needs a person here.\n\n" + pull.Blockquote(reason) + "\n\n`dispatch pr show " + run.ShortID(v.p.ID) + "` says more."
		err = v.comment(ctx, item, text, pull.Marker(v.p.ID, "stuck", fmt.Sprint(v.p.Rounds), reason))
	}
	// The status and its domain event tell people too.
	if isRefusal(err) {
		return nil
	}
	return err
}

// wakeFor returns the round for a cause, with its task.
func (v *visit) wakeFor(ctx context.Context, why cause, s sight) (pullrequests.Wake, error) {
	wake := pullrequests.Wake{Message: run.Message{Author: "Dispatch"}}
	var task string
	switch why {
	case forFeedback:
		settings, err := v.settings(ctx)
		if err != nil {
			return wake, err
		}
		for _, author := range s.feedback.authors {
			// Whoever has the login of the server's own token is its owner.
			if !strings.EqualFold(author, v.forge.Login) {
				wake.Users = append(wake.Users, settings.UserOf(author))
			}
		}
		wake.Message.Author = run.Headline(s.feedback.authors[0], 64)
		wake.Keys = s.feedback.keys
		wake.Round = s.feedback.round
		wake.Round.Cause = "people's comments"
		task = feedbackTask(v.p, s.feedback)
	case forFailedCheck:
		results, err := v.reader.Checks(ctx, s.checks)
		if err != nil {
			return wake, err
		}
		wake.Keys = []string{failureKey(s)}
		wake.Round.Cause = "a failed CI check"
		task = failedCheckTask(v.p, results)
	case forConflict:
		wake.Keys = []string{conflictKey(s)}
		wake.Round = pull.Round{Cause: "a conflict with the base branch", MergesBase: true}
		task = conflictTask(v.p)
	case forCollision:
		wake.Round.Cause = "a conflict with people's commits"
		task = collisionTask(v.p)
	default:
		wake.Round = pull.Round{Cause: "what its last run left unfinished"}
		task = resumeTask
	}
	wake.Message.Text = run.Clip(task, run.MaxPromptBytes/2)
	if !v.p.Review {
		wake.Message.Text += "\n\n" + handOver
	}
	return wake, nil
}
