package gitlabtest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
)

func (s *Server) item(item *model.Item) object {
	states := map[forge.PullState]string{forge.Open: "opened", forge.Closed: "closed", forge.Merged: "merged"}
	reply := object{
		"id": item.ID, "iid": item.Number, "project_id": item.Repo.ID, "title": item.Title, "description": item.Body, "state": states[item.State],
		"author": s.user(item.Author), "assignees": model.Map(item.Assignees, s.user), "labels": item.Labels,
		"created_at": milliseconds(item.CreatedAt), "updated_at": milliseconds(item.UpdatedAt),
		"web_url": fmt.Sprintf("%s/-/issues/%d", item.Repo.URL(), item.Number),
	}
	if item.IsPull {
		maps.Copy(reply, object{
			"draft": item.Draft, "sha": item.Head(), "source_branch": item.Branch, "target_branch": item.Base,
			"source_project_id": item.HeadRepo.ID, "target_project_id": item.Repo.ID, "merge_status": "unchecked", "has_conflicts": false,
			"web_url": fmt.Sprintf("%s/-/merge_requests/%d", item.Repo.URL(), item.Number),
		})
	}
	return reply
}

func (s *Server) listItems(pulls bool) endpoint {
	return func(r *request) (int, any) {
		branch := r.FormValue("source_branch")
		items := slices.DeleteFunc(r.repo.UpdatedSince(r.FormValue("updated_after")), func(item *model.Item) bool {
			return item.IsPull != pulls || (branch != "" && item.Branch != branch)
		})
		if r.FormValue("order_by") != "updated_at" {
			slices.SortFunc(items, func(a, b *model.Item) int { return cmp.Compare(b.ID, a.ID) })
		}
		return r.page(model.Map(items, s.item))
	}
}

func (s *Server) getItem(r *request) (int, any) {
	reply := s.item(r.item)
	if !r.item.IsPull {
		return http.StatusOK, reply
	}
	mergeability := r.item.Mergeability(r.Context())
	reply["merge_status"] = map[forge.Mergeability]string{forge.MergeUnknown: "checking", forge.MergeClean: "can_be_merged", forge.MergeConflict: "cannot_be_merged"}[mergeability]
	reply["has_conflicts"] = mergeability == forge.MergeConflict
	// The pipeline stays that of an earlier head until the new one has its own.
	for _, version := range r.item.Versions {
		if merge := s.MergedResults[version.Head]; merge != "" {
			pipeline := s.pipeline(r.repo, merge)
			pipeline["ref"] = fmt.Sprintf("refs/merge-requests/%d/merge", r.item.Number)
			reply["head_pipeline"] = pipeline
		} else if pipeline := s.pipeline(r.item.HeadRepo, version.Head); pipeline != nil {
			reply["head_pipeline"] = pipeline
		}
	}
	return http.StatusOK, reply
}

func (s *Server) createPull(r *request) (int, any) {
	sent := s.decode(r)
	target := model.Find(s.Host.Repos, func(repo *model.Repo) bool { return repo.ID == cmp.Or(sent.TargetProject, r.repo.ID) })
	if target == nil || r.repo.Roles[r.login] < model.Writer {
		return refuse(http.StatusForbidden)
	}
	pull := &model.Item{
		Title: sent.Title, Body: sent.Description, Author: r.login, Draft: strings.HasPrefix(sent.Title, "Draft:"),
		HeadRepo: r.repo, Branch: sent.SourceBranch, Base: sent.TargetBranch,
	}
	err := target.OpenPull(r.Context(), pull)
	if errors.Is(err, model.ErrDuplicate) {
		return http.StatusConflict, object{"message": []string{"Another open merge request already exists for this source branch"}}
	}
	if err != nil {
		return refuse(http.StatusBadRequest)
	}
	return http.StatusCreated, s.item(pull)
}

func (s *Server) editPull(r *request) (int, any) {
	r.item.Body = s.decode(r).Description
	r.item.Touch()
	return http.StatusOK, s.item(r.item)
}

func (s *Server) merge(r *request) (int, any) {
	if r.repo.Roles[r.login] < model.Writer {
		return refuse(http.StatusUnauthorized)
	}
	sent := s.decode(r)
	_, err := r.item.Merge(r.Context(), sent.SHA, sent.Squash)
	if errors.Is(err, forge.ErrHeadMoved) {
		return http.StatusConflict, object{"message": "SHA does not match HEAD of source branch: " + r.item.Head()}
	}
	if err != nil {
		return refuse(http.StatusMethodNotAllowed)
	}
	return http.StatusOK, s.item(r.item)
}

func (s *Server) rawDiff(r *request) (int, any) {
	diff, err := r.item.Diff(r.Context(), r.item.Versions[len(r.item.Versions)-1])
	if err != nil {
		return refuse(http.StatusInternalServerError)
	}
	return http.StatusOK, model.Raw(diff)
}

func version(v model.Version) object {
	return object{"id": v.ID, "head_commit_sha": v.Head, "base_commit_sha": v.MergeBase, "start_commit_sha": v.MergeBase, "created_at": milliseconds(v.CreatedAt)}
}

func (s *Server) listVersions(r *request) (int, any) {
	versions := model.Map(r.item.Versions, version)
	slices.Reverse(versions)
	return r.page(versions)
}

func (s *Server) getVersion(r *request) (int, any) {
	found := model.Find(r.item.Versions, func(v model.Version) bool { return v.ID == r.number("version") })
	paths, err := r.repo.Git().Records(r.Context(), "diff", "--name-only", "-z", found.MergeBase, found.Head)
	if err != nil {
		return refuse(http.StatusNotFound)
	}
	reply := version(found)
	reply["diffs"] = model.Map(paths, func(path string) object {
		diff, _ := r.item.Diff(r.Context(), found, path) // Git has just compared these commits.
		return object{"old_path": path, "new_path": path, "diff": diff[max(strings.Index(diff, "@@ "), 0):]}
	})
	return http.StatusOK, reply
}
