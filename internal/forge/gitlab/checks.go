package gitlab

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// jobID is the form of the ID of a job's Check. It has the project too, since a fork's pipelines run in the fork.
const jobID = "job/%d/%d"

func (c *client) Checks(ctx context.Context, commit string) ([]forge.Check, error) {
	if err := rest.CheckCommit(commit); err != nil {
		return nil, err
	}
	pipelines, err := c.pipelines(ctx, commit)
	if err != nil {
		return nil, rest.Wrap(err, "list the pipelines of %s", commit)
	}
	var checks []forge.Check
	for _, pipeline := range pipelines {
		found, err := c.checksOf(ctx, pipeline)
		if err != nil {
			return nil, rest.Wrap(err, "list the jobs of pipeline %d", pipeline.ID)
		}
		checks = append(checks, found...)
	}
	return checks, nil
}

// pipelines returns the latest pipeline of each ref that tests a commit, oldest first.
func (c *client) pipelines(ctx context.Context, commit string) ([]*sdk.PipelineInfo, error) {
	pipelines, err := allPages(func(page sdk.ListOptions) ([]*sdk.PipelineInfo, *sdk.Response, error) {
		return c.api.Pipelines.ListProjectPipelines(c.path, &sdk.ListProjectPipelinesOptions{ListOptions: page, SHA: &commit}, sdk.WithContext(ctx))
	})
	if err != nil {
		return nil, err
	}
	pulls, _, err := c.api.Commits.ListMergeRequestsByCommit(c.path, commit, sdk.WithContext(ctx))
	if err != nil && !rest.IsNotFound(err) {
		return nil, err
	}
	for _, pull := range pulls {
		if pull.SHA != commit || !isOpen(pull.State) {
			continue
		}
		pipeline, err := c.headPipeline(ctx, pull)
		if err != nil {
			return nil, err
		}
		if pipeline != nil {
			pipelines = append(pipelines, pipeline)
		}
	}
	slices.SortFunc(pipelines, func(a, b *sdk.PipelineInfo) int { return cmp.Compare(a.ID, b.ID) })
	return rest.KeepLast(pipelines, func(pipeline *sdk.PipelineInfo) string {
		// An outside service's statuses may be in a pipeline of their own, which replaces no other.
		return fmt.Sprint(pipeline.ProjectID, " ", pipeline.Ref, " ", pipeline.Source == "external")
	}), nil
}

// headPipeline returns a merge request's pipeline, if that tests its present head, or else nil.
// It may run in a fork, or on a commit that merges the head into the base, and is then not among those of the head itself.
func (c *client) headPipeline(ctx context.Context, listed *sdk.BasicMergeRequest) (*sdk.PipelineInfo, error) {
	var pull struct {
		Pipeline *sdk.PipelineInfo `json:"head_pipeline"`
	}
	if _, err := c.conn.GetJSON(ctx, c.address("/merge_requests/%d", listed.IID), &pull); err != nil {
		return nil, err
	}
	if pull.Pipeline == nil || pull.Pipeline.SHA == listed.SHA {
		return pull.Pipeline, nil
	}
	if pull.Pipeline.Ref != fmt.Sprintf("refs/merge-requests/%d/merge", listed.IID) {
		return nil, nil
	}
	merge, _, err := c.api.Commits.GetCommit(pull.Pipeline.ProjectID, pull.Pipeline.SHA, nil, sdk.WithContext(ctx))
	if err != nil || !slices.Contains(merge.ParentIDs, listed.SHA) {
		return nil, err
	}
	return pull.Pipeline, nil
}

// checksOf returns a pipeline's jobs, and the statuses that outside services have added to it.
func (c *client) checksOf(ctx context.Context, pipeline *sdk.PipelineInfo) ([]forge.Check, error) {
	jobs, err := allPages(func(page sdk.ListOptions) ([]*sdk.Job, *sdk.Response, error) {
		return c.api.Jobs.ListPipelineJobs(pipeline.ProjectID, pipeline.ID, &sdk.ListJobsOptions{ListOptions: page}, sdk.WithContext(ctx))
	})
	if err != nil {
		return nil, err
	}
	// The statuses include the jobs, but do not say which those are.
	statuses, err := allPages(func(page sdk.ListOptions) ([]*sdk.CommitStatus, *sdk.Response, error) {
		options := &sdk.GetCommitStatusesOptions{ListOptions: page, PipelineID: &pipeline.ID}
		return c.api.Commits.GetCommitStatuses(pipeline.ProjectID, pipeline.SHA, options, sdk.WithContext(ctx))
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(statuses, func(a, b *sdk.CommitStatus) int { return cmp.Compare(a.ID, b.ID) })

	var checks []forge.Check
	for _, status := range statuses {
		check := forge.Check{
			ID:      fmt.Sprint("status/", status.ID),
			Name:    status.Name,
			State:   stateOf(status.Status, status.AllowFailure),
			Summary: status.Description,
			URL:     status.TargetURL,
		}
		if i := slices.IndexFunc(jobs, func(job *sdk.Job) bool { return job.ID == status.ID }); i >= 0 {
			check.ID = fmt.Sprintf(jobID, pipeline.ProjectID, status.ID)
			check.Summary, check.URL = jobs[i].FailureReason, jobs[i].WebURL
		}
		checks = append(checks, check)
	}

	// A pipeline can fail or wait for a reason that no job shows, such as an error in its file or a pipeline that it started.
	whole := stateOf(pipeline.Status, false)
	isShown := slices.ContainsFunc(checks, func(check forge.Check) bool { return check.State == whole })
	if whole != forge.CheckPassed && !isShown {
		checks = append(checks, forge.Check{ID: fmt.Sprint("pipeline/", pipeline.ID), Name: "pipeline", State: whole, Summary: pipeline.Status, URL: pipeline.WebURL})
	}
	return checks, nil
}

func stateOf(status string, mayFail bool) forge.CheckState {
	switch status {
	case "success", "skipped":
		return forge.CheckPassed
	case "failed", "canceled":
		if mayFail {
			return forge.CheckPassed
		}
		return forge.CheckFailed
	case "manual":
		// A job that waits for a click holds up its pipeline only if it may not fail.
		if mayFail {
			return forge.CheckPassed
		}
	}
	return forge.CheckPending
}

func (c *client) CheckLog(ctx context.Context, check forge.Check) (string, error) {
	var project, job int64
	if parsed, _ := fmt.Sscanf(check.ID, jobID, &project, &job); parsed < 2 {
		return "", nil // Only a job has a log.
	}
	log, err := c.conn.Log(ctx, fmt.Sprintf("%s/api/v4/projects/%d/jobs/%d/trace", c.conn.Web, project, job))
	return log, rest.Wrap(err, "read the log of %q", check.Name)
}
