package pulls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// maxReceiptRuns is far more runs than the rounds of any pull request make.
const maxReceiptRuns = 10_000

// Publish brings a finished round to the forge: its work, the pull request with its receipt, and the agent's answers.
func (s *Service) Publish(ctx context.Context, id, workflowID string) (contract.PullRequestStep, error) {
	return s.step(ctx, id, workflowID, func(v *visit, ctx context.Context) (contract.PullRequestStep, error) {
		if v.p.Round == nil {
			return lookAgain, nil
		}
		return v.holdIfRefused(ctx, v.publish(ctx))
	})
}

func (v *visit) publish(ctx context.Context) error {
	chains, err := pullrequests.RoundRuns(ctx, v.DB.Reader, *v.p.Round)
	if err != nil {
		return err
	}
	last := chains[len(chains)-1]
	if !last.Closed() || whyUnfinished(*v.p.Round, last) != "" {
		return nil // A person has changed the round since it was inspected.
	}
	if err := v.connect(ctx); err != nil {
		return err
	}
	if v.p.Review {
		if err := v.postReview(ctx, last); err != nil {
			return err
		}
		return v.finishRound(ctx, last, pull.Done, "The review is posted.")
	}
	if v.p.Tree == "" && len(last.Repos) > 0 {
		if err := v.Records.Update(ctx, &v.p, func(p *pull.Record) { p.Tree = last.Repos[0].Name }); err != nil {
			return err
		}
	}

	if v.p.Round.PushedByAgent {
		if err := v.describe(ctx, last); err != nil {
			return err
		}
		return v.finishRound(ctx, last, pull.Checking, "It waits for CI to start.")
	}
	err = v.push(ctx, last)
	if errors.Is(err, errNoChange) {
		if v.p.WatchID != "" {
			v.p.Round.AnswersOnIssue = true
		}
		if err := v.answer(ctx, chains); err != nil {
			return err
		}
		// The next inspection ends the task, unless people have asked for more meanwhile.
		return v.finishRound(ctx, last, pull.Working, "The agent changed nothing.")
	}
	if err != nil || v.p.Round.Failure != "" || v.p.Round.CollidesWith != "" {
		return err
	}
	if err := v.describe(ctx, last); err != nil {
		return err
	}
	if err := v.answer(ctx, chains); err != nil {
		return err
	}
	return v.finishRound(ctx, last, pull.Checking, "It waits for CI to start.")
}

func (v *visit) finishRound(ctx context.Context, last run.Run, status pull.Status, reason string) error {
	return v.Records.FinishRound(ctx, &v.p, last.ID, status, reason)
}

// describe opens the pull request unless it is open, and brings the receipt in its description up to date.
func (v *visit) describe(ctx context.Context, last run.Run) error {
	receipt, err := v.receipt(ctx, last)
	if err != nil {
		return err
	}
	var current forge.PullRequest
	if v.p.Number == 0 {
		current, err = v.open(ctx, last, receipt)
	} else {
		current, err = v.forge.PullRequest(ctx, v.p.Number)
	}
	if err != nil {
		return err
	}
	// The description of a person's own pull request is theirs.
	if !strings.EqualFold(current.Author, v.forge.Login) {
		return nil
	}
	// The receipt is part of opening the pull request, and one that is out of date would mislead. So it needs no approval of its own.
	if v.p.Round.PushedByAgent {
		receipt.Pushed = pull.Pushed{Work: current.HeadCommit, Own: current.HeadCommit, Head: current.HeadCommit}
	}
	description := pull.WithReceipt(current.Body, receipt)
	if description == current.Body {
		return nil
	}
	if err := v.forge.SetDescription(ctx, v.p.Number, description); err != nil {
		return fmt.Errorf("renew the receipt: %w", err)
	}
	return nil
}

// open opens the pull request, or finds the one that an earlier try has opened.
func (v *visit) open(ctx context.Context, last run.Run, receipt pull.Receipt) (forge.PullRequest, error) {
	head := forge.Branch{Repo: v.p.HeadRepo, Name: v.p.Branch}
	opened, found, err := v.forge.FindPullRequest(ctx, head)
	if err != nil {
		return opened, fmt.Errorf("look for the pull request: %w", err)
	}
	if !found {
		if err := v.permit(ctx, policy.PRCreate, "opening the pull request"); err != nil {
			return opened, err
		}
		account, err := v.closingWords(ctx, last)
		if err != nil {
			return opened, err
		}
		description := pull.WithReceipt(pull.Description(cmp.Or(v.p.Account, account), v.p.Issue), receipt)
		request := forge.NewPullRequest{Head: head, Base: v.p.Base, Title: v.p.Title, Body: description, Draft: v.p.Draft}
		if opened, err = v.forge.OpenPullRequest(ctx, request); err != nil {
			return opened, fmt.Errorf("open the pull request: %w", err)
		}
	}
	return opened, v.Records.Note(ctx, &v.p, func(p *pull.Record) {
		p.Number = opened.Number
		p.URL = opened.URL
	})
}

// receipt gathers what the server knows of the work up to a run.
func (v *visit) receipt(ctx context.Context, last run.Run) (pull.Receipt, error) {
	receipt := pull.Receipt{Tree: v.p.Tree, Pushed: v.p.Pushed}
	all, err := v.DB.Runs(ctx, store.RunFilter{SpaceID: v.p.SpaceID, Limit: maxReceiptRuns})
	if err != nil {
		return receipt, err
	}
	counted := map[string]bool{last.ID: true}
	for _, r := range slices.Backward(all) {
		if r.Turn <= last.Turn && r.ID != last.ID {
			receipt.Runs = append(receipt.Runs, r.Log)
			counted[r.ID] = true
		}
	}
	receipt.Runs = append(receipt.Runs, last.Log)
	approvals, err := v.DB.ApprovalsInSpace(ctx, v.p.SpaceID)
	receipt.Approvals = slices.DeleteFunc(approvals, func(a run.Approval) bool { return !counted[a.RunID] })
	return receipt, err
}
