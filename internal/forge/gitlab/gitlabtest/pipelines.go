package gitlabtest

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
)

// Workflows of a model.Check with a meaning of their own.
const (
	// MayFail is that of a job that is allowed to fail.
	MayFail = -1
	// Hidden is that of something that counts for its pipeline without being listed, such as an error in the pipeline's file.
	Hidden = -2
)

var statuses = map[forge.CheckState]string{forge.CheckPending: "running", forge.CheckPassed: "success", forge.CheckFailed: "failed"}

// pipeline returns the one pipeline that has all checks of a commit, or nil if there are none. It has the id of the first.
func (s *Server) pipeline(repo *model.Repo, commit string) object {
	first := model.Find(repo.Checks, func(check model.Check) bool { return check.Commit == commit })
	if first.ID == 0 {
		return nil
	}
	state := forge.CheckPassed
	for _, check := range repo.LatestChecks(commit) {
		if check.State == forge.CheckPending || (check.State == forge.CheckFailed && check.Workflow != MayFail && state == forge.CheckPassed) {
			state = check.State
		}
	}
	return object{
		"id": first.ID, "project_id": repo.ID, "sha": commit, "ref": "work", "source": "push", "status": statuses[state],
		"web_url": fmt.Sprint(repo.URL(), "/-/pipelines/", first.ID),
	}
}

func (s *Server) listPipelines(r *request) (int, any) {
	if pipeline := s.pipeline(r.repo, r.FormValue("sha")); pipeline != nil {
		return r.page([]object{pipeline})
	}
	return r.page(nil)
}

func listed(repo *model.Repo, commit string) []model.Check {
	return slices.DeleteFunc(repo.LatestChecks(commit), func(check model.Check) bool { return check.Workflow == Hidden })
}

func status(check model.Check) object {
	return object{"id": check.ID, "name": check.Name, "status": statuses[check.State], "allow_failure": check.Workflow == MayFail, "description": check.Summary}
}

func (s *Server) listStatuses(r *request) (int, any) {
	return r.page(model.Map(listed(r.repo, r.PathValue("commit")), status))
}

func (s *Server) listJobs(r *request) (int, any) {
	commit := model.Find(r.repo.Checks, func(check model.Check) bool { return check.ID == r.number("pipeline") }).Commit
	jobs := slices.DeleteFunc(listed(r.repo, commit), func(check model.Check) bool { return check.Workflow == 0 })
	return r.page(model.Map(jobs, func(job model.Check) object {
		reply := status(job)
		reply["web_url"] = fmt.Sprint(r.repo.URL(), "/-/jobs/", job.ID)
		return reply
	}))
}

func (s *Server) trace(r *request) (int, any) {
	job := model.Find(r.repo.Checks, func(check model.Check) bool { return check.ID == r.number("job") })
	if job.Workflow == 0 {
		return refuse(http.StatusNotFound)
	}
	return http.StatusOK, model.Raw(job.Log)
}

// getCommit knows only the commits of MergedResults.
func (s *Server) getCommit(r *request) (int, any) {
	for head, merge := range s.MergedResults {
		if merge == r.PathValue("commit") {
			return http.StatusOK, object{"id": merge, "parent_ids": []string{r.repo.Head("main"), head}}
		}
	}
	return refuse(http.StatusNotFound)
}

func (s *Server) pullsOfCommit(r *request) (int, any) {
	pulls := slices.DeleteFunc(slices.Clone(r.repo.Items), func(item *model.Item) bool {
		return !slices.ContainsFunc(item.Versions, func(v model.Version) bool { return v.Head == r.PathValue("commit") })
	})
	return r.page(model.Map(pulls, s.item))
}
