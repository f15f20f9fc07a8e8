package githubtest

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
)

// OtherApp is the Workflow of a check run that does not come from GitHub Actions. Its Log is the check run's text.
const OtherApp = -1

var states = map[forge.CheckState]string{forge.CheckPending: "pending", forge.CheckPassed: "success", forge.CheckFailed: "failure"}

func isStatus(check model.Check) bool { return check.Workflow == 0 }

func (s *Server) combinedStatus(r *request) (int, any) {
	statuses := slices.DeleteFunc(r.repo.LatestChecks(r.PathValue("ref")), func(check model.Check) bool { return !isStatus(check) })
	page := r.page(model.Map(statuses, func(check model.Check) object {
		return s.entity(check.ID, object{
			"context": check.Name, "state": states[check.State], "description": check.Summary, "target_url": nil, "avatar_url": nil, "created_at": longAgo, "updated_at": longAgo,
		})
	}))
	return http.StatusOK, s.withLinks(object{
		"state": "pending", "sha": r.PathValue("ref"), "total_count": len(statuses), "statuses": page, "repository": s.repository(r.repo), "url": s.URL,
	}, "commit")
}

func (s *Server) checkRun(check model.Check) object {
	output := s.withLinks(object{"title": nil, "summary": check.Summary, "text": nil, "annotations_count": 0}, "annotations")
	reply := s.entity(check.ID, object{
		"name": check.Name, "head_sha": check.Commit, "status": "completed", "conclusion": states[check.State], "output": output, "app": s.app("github-actions"),
		"check_suite": object{"id": check.Run}, "started_at": longAgo, "completed_at": nil, "external_id": nil, "pull_requests": []object{},
	}, "html", "details")
	if check.State == forge.CheckPending {
		reply["status"], reply["conclusion"] = "in_progress", nil
	}
	if check.Workflow == OtherApp {
		reply["app"], output["text"] = s.app("other"), check.Log
	}
	return reply
}

func (s *Server) listCheckRuns(r *request) (int, any) {
	runs := slices.DeleteFunc(r.repo.LatestChecks(r.PathValue("ref")), isStatus)
	slices.Reverse(runs)
	return http.StatusOK, object{"total_count": len(runs), "check_runs": r.page(model.Map(runs, s.checkRun))}
}

func (s *Server) getCheckRun(r *request) (int, any) {
	check := model.Find(r.repo.Checks, func(check model.Check) bool { return check.ID == r.number("check_run_id") })
	if isStatus(check) {
		return notFound()
	}
	return http.StatusOK, s.checkRun(check)
}

func (s *Server) listWorkflowRuns(r *request) (int, any) {
	jobs := slices.DeleteFunc(r.repo.LatestChecks(r.FormValue("head_sha")), func(check model.Check) bool { return check.Workflow <= 0 })
	jobs = slices.CompactFunc(jobs, func(a, b model.Check) bool { return a.Run == b.Run })
	runs := model.Map(jobs, func(job model.Check) object {
		return s.entity(job.Run, object{
			"workflow_id": job.Workflow, "check_suite_id": job.Run, "event": "push", "head_sha": job.Commit, "run_number": job.Run, "display_title": "", "path": "ci.yaml",
			"head_branch": nil, "status": nil, "conclusion": nil, "head_commit": nil, "pull_requests": nil, "created_at": longAgo, "updated_at": longAgo,
			"repository": s.repository(r.repo), "head_repository": s.repository(r.repo),
		}, "html", "jobs", "logs", "check_suite", "cancel", "rerun", "artifacts", "workflow")
	})
	return http.StatusOK, object{"total_count": len(runs), "workflow_runs": r.page(runs)}
}

func (s *Server) jobLog(r *request) (int, any) {
	r.reply.Set("Location", fmt.Sprint(s.storage, "/", r.number("job_id")))
	return http.StatusFound, nil
}
