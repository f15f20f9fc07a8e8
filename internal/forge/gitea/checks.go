package gitea

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// Checks reads commit statuses, which is how the jobs of Gitea Actions report too.
func (c *client) Checks(ctx context.Context, commit string) ([]forge.Check, error) {
	if err := rest.CheckCommit(commit); err != nil {
		return nil, err
	}
	statuses, err := allPages(func(status *sdk.Status) int64 { return status.ID }, func(page sdk.ListOptions) (entries []*sdk.Status, total int, err error) {
		// The SDK cannot name an order. The usual one is by whole seconds, in which pages could overlap.
		header, err := c.conn.GetJSON(ctx, c.address("/commits/%s/statuses?sort=highestindex&%s", commit, pageQuery(page)), &entries)
		return entries, totalOf(header), err
	})
	if err != nil {
		return nil, rest.Wrap(err, "list the checks of %s", commit)
	}
	slices.SortFunc(statuses, func(a, b *sdk.Status) int { return cmp.Compare(a.ID, b.ID) })
	var checks []forge.Check
	for _, status := range rest.KeepLast(statuses, func(status *sdk.Status) string { return status.Context }) {
		checks = append(checks, forge.Check{
			// A status's id counts from one for each commit.
			ID:      commit + "/" + rest.FormatID(status.ID),
			Name:    status.Context,
			State:   stateOf(status.State),
			Summary: status.Description,
			URL:     c.absolute(status.TargetURL),
		})
	}
	return checks, nil
}

// stateOf counts a warning as a failure, as Gitea's branch protection does.
func stateOf(state sdk.StatusState) forge.CheckState {
	switch state {
	case sdk.StatusSuccess, "skipped":
		return forge.CheckPassed
	case sdk.StatusFailure, sdk.StatusError, sdk.StatusWarning:
		return forge.CheckFailed
	}
	return forge.CheckPending
}

// absolute completes the address of a job of Gitea Actions, which names no server.
func (c *client) absolute(address string) string {
	u, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(address, "/") {
		return address
	}
	return c.conn.Web.ResolveReference(u).String()
}

// jobPage matches the path of a job's web page. It captures the repo, and the run's number.
var jobPage = regexp.MustCompile(`^([^/]+/[^/]+)/actions/runs/(\d{1,18})/jobs/\d+$`)

func (c *client) CheckLog(ctx context.Context, check forge.Check) (string, error) {
	page, onForge := c.conn.Locate(check.URL)
	parts := jobPage.FindStringSubmatch(page)
	if !onForge || parts == nil || !strings.EqualFold(parts[1], c.path()) {
		return "", nil
	}
	runNumber, _ := strconv.ParseInt(parts[2], 10, 64) // The pattern allows only what fits.
	commit, _, _ := strings.Cut(check.ID, "/")
	job, err := c.findJob(ctx, commit, runNumber, page)
	if err != nil && forge.Refusal(err).Status == 0 {
		return "", rest.Wrap(err, "find the job of %q", check.Name)
	}
	// The web page's own download takes no token, so it serves only a public repo.
	address := c.conn.Web.JoinPath(page, "logs").String()
	if job != nil {
		address = c.address("/actions/jobs/%d/logs", job.ID)
	}
	log, err := c.conn.Log(ctx, address)
	return log, rest.Wrap(err, "read the log of %q", check.Name)
}

// findJob returns the job that has a web page, or nil.
//
// The API takes a run's id, which counts across the server. In Gitea 1.25 the page has the run's number in its repo instead,
// and only the repo's owner may list the runs to find the id. So the number is first tried as the id.
func (c *client) findJob(ctx context.Context, commit string, runNumber int64, page string) (*sdk.ActionWorkflowJob, error) {
	job, err := c.jobOfRun(ctx, runNumber, page)
	if job != nil || (err != nil && !rest.IsNotFound(err)) {
		return job, err
	}
	runs, err := allPages(func(run *sdk.ActionWorkflowRun) int64 { return run.ID }, func(options sdk.ListOptions) ([]*sdk.ActionWorkflowRun, int, error) {
		found, _, err := c.api(ctx).ListRepoActionRuns(c.owner, c.name, sdk.ListRepoActionRunsOptions{ListOptions: options, HeadSHA: commit})
		if err != nil {
			return nil, 0, err
		}
		return found.WorkflowRuns, int(found.TotalCount), nil
	})
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if actionsPart(run.HTMLURL) == rest.FormatID(runNumber) {
			return c.jobOfRun(ctx, run.ID, page)
		}
	}
	return nil, nil
}

func (c *client) jobOfRun(ctx context.Context, runID int64, page string) (*sdk.ActionWorkflowJob, error) {
	jobs, err := allPages(func(job *sdk.ActionWorkflowJob) int64 { return job.ID }, func(options sdk.ListOptions) ([]*sdk.ActionWorkflowJob, int, error) {
		found, _, err := c.api(ctx).ListRepoActionRunJobs(c.owner, c.name, runID, sdk.ListRepoActionJobsOptions{ListOptions: options})
		if err != nil {
			return nil, 0, err
		}
		return found.Jobs, int(found.TotalCount), nil
	})
	for _, job := range jobs {
		if actionsPart(job.HTMLURL) == actionsPart(page) {
			return job, nil
		}
	}
	return nil, err
}

// actionsPart returns the end of the address of a run or a job, such as 7/jobs/0.
// Gitea may call itself by another host name than we do.
func actionsPart(address string) string {
	_, part, _ := strings.Cut(address, "/actions/runs/")
	return part
}
