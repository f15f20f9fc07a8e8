package github

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	gogithub "github.com/google/go-github/v88/github"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// A Check's ID is one of these kinds, a slash, and GitHub's id.
const (
	// jobKind is a check run of GitHub Actions, whose id is also that of the job.
	jobKind    = "job"
	runKind    = "run"
	statusKind = "status"
)

func (c *repoClient) Checks(ctx context.Context, commit string) ([]forge.Check, error) {
	if err := rest.CheckCommit(commit); err != nil {
		return nil, err
	}
	runs, err := c.checkRuns(ctx, commit)
	if err != nil {
		return nil, rest.Wrap(err, "list the check runs of %s", commit)
	}
	statuses, err := allPages(func(page gogithub.ListOptions) ([]*gogithub.RepoStatus, *gogithub.Response, error) {
		combined, response, err := c.api.Repositories.GetCombinedStatus(ctx, c.repo.Owner, c.repo.Name, commit, &page)
		return combined.GetStatuses(), response, err
	})
	if err != nil {
		return nil, rest.Wrap(err, "list the statuses of %s", commit)
	}
	slices.SortFunc(statuses, func(a, b *gogithub.RepoStatus) int { return cmp.Compare(a.GetID(), b.GetID()) })

	var checks []forge.Check
	for _, run := range runs {
		kind := runKind
		if run.GetApp().GetSlug() == "github-actions" {
			kind = jobKind
		}
		checks = append(checks, forge.Check{
			ID:      fmt.Sprint(kind, "/", run.GetID()),
			Name:    run.GetName(),
			State:   stateOf(run.GetConclusion()),
			Summary: strings.TrimSpace(run.GetOutput().GetTitle() + "\n" + run.GetOutput().GetSummary()),
			URL:     run.GetHTMLURL(),
		})
	}
	for _, status := range statuses {
		checks = append(checks, forge.Check{
			ID:      fmt.Sprint(statusKind, "/", status.GetID()),
			Name:    status.GetContext(),
			State:   stateOf(status.GetState()),
			Summary: status.GetDescription(),
			URL:     status.GetTargetURL(),
		})
	}
	return checks, nil
}

// stateOf reads the conclusion of a check run, which is empty until that ends, or the state of a status.
func stateOf(conclusion string) forge.CheckState {
	switch conclusion {
	case "", "pending":
		return forge.CheckPending
	case "success", "neutral", "skipped":
		return forge.CheckPassed
	}
	return forge.CheckFailed
}

// checkRuns returns the latest check runs, oldest first.
//
// GitHub keeps the latest of each name in each check suite. A workflow that starts again on a commit, as when a pull request is
// reopened, makes another suite, which replaces the first. But two workflows can have jobs of one name, and then both count.
func (c *repoClient) checkRuns(ctx context.Context, commit string) ([]*gogithub.CheckRun, error) {
	runs, err := allPages(func(page gogithub.ListOptions) ([]*gogithub.CheckRun, *gogithub.Response, error) {
		found, response, err := c.api.Checks.ListCheckRunsForRef(ctx, c.repo.Owner, c.repo.Name, commit, &gogithub.ListCheckRunsOptions{ListOptions: page})
		return found.GetCheckRuns(), response, err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(runs, func(a, b *gogithub.CheckRun) int { return cmp.Compare(a.GetID(), b.GetID()) })
	if len(rest.KeepLast(runs, (*gogithub.CheckRun).GetName)) == len(runs) {
		return runs, nil
	}

	workflowRuns, err := allPages(func(page gogithub.ListOptions) ([]*gogithub.WorkflowRun, *gogithub.Response, error) {
		found, response, err := c.api.Actions.ListRepositoryWorkflowRuns(ctx, c.repo.Owner, c.repo.Name, &gogithub.ListWorkflowRunsOptions{HeadSHA: commit, ListOptions: page})
		return found.GetWorkflowRuns(), response, err
	})
	// If the token may not read them, every check run counts.
	if err != nil && forge.Refusal(err).Status == 0 {
		return nil, err
	}
	workflows := map[int64]string{} // by the id of the check suite
	for _, run := range workflowRuns {
		workflows[run.GetCheckSuiteID()] = fmt.Sprint(run.GetWorkflowID(), " on ", run.GetEvent())
	}
	return rest.KeepLast(runs, func(run *gogithub.CheckRun) [2]string {
		return [2]string{cmp.Or(workflows[run.GetCheckSuite().GetID()], rest.FormatID(run.GetID())), run.GetName()}
	}), nil
}

// CheckLog returns a job's log, or the text that another App has added to its check run.
func (c *repoClient) CheckLog(ctx context.Context, check forge.Check) (string, error) {
	kind, number, _ := strings.Cut(check.ID, "/")
	id, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return "", fmt.Errorf("%q is not the id of a check on GitHub", check.ID)
	}
	switch kind {
	case jobKind:
		log, err := c.conn.Log(ctx, c.address("/actions/jobs/%d/logs", id))
		return log, rest.Wrap(err, "read the log of %q", check.Name)
	case runKind:
		run, _, err := c.api.Checks.GetCheckRun(ctx, c.repo.Owner, c.repo.Name, id)
		return run.GetOutput().GetText(), rest.Wrap(err, "read the check run %q", check.Name)
	}
	return "", nil
}
