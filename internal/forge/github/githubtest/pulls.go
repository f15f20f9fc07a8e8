package githubtest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
)

// listedPull is a pull request as a list has it.
func (s *Server) listedPull(pull *model.Item) object {
	side := func(repo *model.Repo, branch, commit string) object {
		return object{"label": repo.Owner() + ":" + branch, "ref": branch, "sha": commit, "repo": s.repository(repo), "user": s.user(repo.Owner())}
	}
	reply := s.withLinks(s.item(pull, "pull"), "commits", "diff", "issue", "patch", "review_comment", "review_comments", "statuses")
	maps.Copy(reply, object{
		"head": side(pull.HeadRepo, pull.Branch, pull.Head()), "base": side(pull.Repo, pull.Base, pull.Versions[0].MergeBase),
		"draft": pull.Draft, "merged_at": nil, "merge_commit_sha": nil, "auto_merge": nil,
		"_links": s.links("comments", "commits", "statuses", "html", "issue", "review_comments", "review_comment", "self"),
	})
	if pull.State == forge.Merged {
		reply["merged_at"] = seconds(pull.UpdatedAt)
	}
	return reply
}

func (s *Server) pull(r *request, pull *model.Item) object {
	reply := s.listedPull(pull)
	maps.Copy(reply, object{
		"merged": pull.State == forge.Merged, "merged_by": nil, "mergeable": nil, "mergeable_state": "unknown", "maintainer_can_modify": false,
		"additions": 0, "deletions": 0, "changed_files": 0, "commits": 0, "review_comments": 0,
	})
	if mergeability := pull.Mergeability(r.Context()); mergeability != forge.MergeUnknown {
		reply["mergeable"] = mergeability == forge.MergeClean
	}
	return reply
}

func (s *Server) listPulls(r *request) (int, any) {
	owner, branch, filtered := strings.Cut(r.FormValue("head"), ":")
	found := []object{}
	for _, pull := range slices.Backward(r.repo.Items) {
		if !pull.IsPull || (pull.State != forge.Open && r.FormValue("state") != "all") {
			continue
		}
		sameHead := !filtered || (pull.Branch == branch && strings.EqualFold(owner, pull.HeadRepo.Owner()))
		if sameHead && (r.FormValue("base") == "" || r.FormValue("base") == pull.Base) {
			found = append(found, s.listedPull(pull))
		}
	}
	return http.StatusOK, r.page(found)
}

func (s *Server) createPull(r *request) (int, any) {
	var sent Pull
	r.decode(&sent)
	if sent.Title == "" {
		return invalid(object{"field": "title", "code": "missing_field"})
	}
	if s.check(r.token, r.repoPath(), "contents", "read") != http.StatusOK {
		return invalid(object{"code": "custom", "message": "not all refs are readable"})
	}
	pull := &model.Item{Title: sent.Title, Body: sent.Body, Author: r.login, Draft: sent.Draft, HeadRepo: r.repo, Branch: sent.Head, Base: sent.Base}
	if owner, branch, named := strings.Cut(sent.Head, ":"); named {
		pull.Branch = branch
		if !strings.EqualFold(owner, r.repo.Owner()) {
			pull.HeadRepo = r.repo.ForkOf(owner)
		}
	}
	switch err := r.repo.OpenPull(r.Context(), pull); {
	case errors.Is(err, model.ErrNoBranch):
		return invalid(object{"field": "head", "code": "invalid"})
	case errors.Is(err, model.ErrDuplicate):
		return invalid(object{"code": "custom", "message": "A pull request already exists for " + pull.HeadRepo.Owner() + ":" + pull.Branch + "."})
	case errors.Is(err, model.ErrNoCommits):
		return invalid(object{"code": "custom", "message": "No commits between " + pull.Base + " and " + pull.Branch})
	case err != nil:
		return refuse(http.StatusInternalServerError, err.Error())
	}
	sent.Head, sent.Repo, sent.Token, sent.Number = pull.Branch, r.repoPath(), r.token, pull.Number
	sent.URL = fmt.Sprintf("%s/pull/%d", r.repo.URL(), pull.Number)
	s.pulls = append(s.pulls, sent)
	return http.StatusCreated, s.pull(r, pull)
}

func (s *Server) getPull(r *request) (int, any) {
	if !strings.HasSuffix(r.Header.Get("Accept"), ".diff") {
		return http.StatusOK, s.pull(r, r.item)
	}
	diff, err := r.item.Diff(r.Context(), r.item.Versions[len(r.item.Versions)-1])
	if err != nil {
		return refuse(http.StatusInternalServerError, err.Error())
	}
	return http.StatusOK, model.Raw(diff)
}

func (s *Server) editPull(r *request) (int, any) {
	var sent struct{ Body string }
	r.decode(&sent)
	r.item.Body = sent.Body
	r.item.Touch()
	return http.StatusOK, s.pull(r, r.item)
}

func (s *Server) merge(r *request) (int, any) {
	var sent struct {
		SHA    string
		Method string `json:"merge_method"`
	}
	r.decode(&sent)
	commit, err := r.item.Merge(r.Context(), sent.SHA, sent.Method == "squash" || sent.Method == "rebase")
	if errors.Is(err, forge.ErrHeadMoved) {
		return refuse(http.StatusConflict, "Head branch was modified. Review and try the merge again.")
	}
	if err != nil {
		return refuse(http.StatusMethodNotAllowed, "Pull Request is not mergeable")
	}
	return http.StatusOK, object{"sha": commit, "merged": true, "message": "Pull Request successfully merged"}
}

// visibleReviews leaves out the pending reviews of others.
func visibleReviews(r *request) []*model.Review {
	return slices.DeleteFunc(slices.Clone(r.item.Reviews), func(review *model.Review) bool { return review.Verdict == "" && review.Author != r.login })
}

func (s *Server) review(review *model.Review) object {
	states := map[forge.Verdict]string{"": "PENDING", forge.Commented: "COMMENTED", forge.Approved: "APPROVED", forge.ChangesRequested: "CHANGES_REQUESTED"}
	return s.entity(review.ID, object{
		"user": s.user(review.Author), "body": review.Body, "state": states[review.Verdict], "commit_id": review.Commit,
		"submitted_at": seconds(review.SubmittedAt), "author_association": "NONE", "_links": s.links("html", "pull_request"),
	}, "html", "pull_request")
}

func (s *Server) listReviews(r *request) (int, any) {
	return http.StatusOK, r.page(model.Map(visibleReviews(r), s.review))
}

func (s *Server) createReview(r *request) (int, any) {
	var sent struct {
		Body, Event string
		Commit      string `json:"commit_id"`
		Comments    []forge.NewLineComment
	}
	r.decode(&sent)
	verdict := map[string]forge.Verdict{"COMMENT": forge.Commented, "APPROVE": forge.Approved, "REQUEST_CHANGES": forge.ChangesRequested}[sent.Event]
	review := r.item.Review(r.login, verdict, sent.Body, sent.Comments)
	review.Commit = sent.Commit
	return http.StatusOK, s.review(review)
}

func (s *Server) lineComments(review *model.Review) []object {
	return model.Map(review.Comments, func(note model.Note) object {
		reply := s.withLinks(s.comment(note), "pull_request")
		maps.Copy(reply, object{
			"pull_request_review_id": review.ID, "path": note.Path, "line": note.Line, "original_line": note.Line, "side": "RIGHT", "diff_hunk": "@@",
			"commit_id": review.Commit, "original_commit_id": review.Commit, "_links": s.links("self", "html", "pull_request"),
		})
		if note.Thread != note.ID {
			reply["in_reply_to_id"] = note.Thread
		}
		return reply
	})
}

func (s *Server) listLineComments(r *request) (int, any) {
	var all []object
	for _, review := range visibleReviews(r) {
		all = append(all, s.lineComments(review)...)
	}
	return http.StatusOK, r.page(all)
}

func (s *Server) createReply(r *request) (int, any) {
	var sent struct{ Body string }
	r.decode(&sent)
	review := r.item.Reply(r.login, r.number("comment_id"), sent.Body)
	if review == nil {
		return notFound()
	}
	return http.StatusCreated, s.lineComments(review)[0]
}
