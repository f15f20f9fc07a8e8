//go:build unix

package giteatest

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
)

// OpenPullRequest asks to merge a branch into main, and returns the number. A fork's branch is given as OWNER:BRANCH.
func (r Repo) OpenPullRequest(t testing.TB, branch, title, body string) int {
	t.Helper()
	var pull sdk.PullRequest
	r.Call(t, http.MethodPost, "/pulls", Fields{"head": branch, "base": "main", "title": title, "body": body}, &pull)
	return int(pull.Index)
}

// RequestReview asks a user for a review.
func (r Repo) RequestReview(t testing.TB, number int, login string) {
	t.Helper()
	r.Call(t, http.MethodPost, fmt.Sprintf("/pulls/%d/requested_reviewers", number), Fields{"reviewers": []string{login}}, nil)
}

// Review submits a review of the pull request's present head.
func (r Repo) Review(t testing.TB, number int, verdict forge.Verdict, body string, comments ...forge.NewLineComment) {
	t.Helper()
	states := map[forge.Verdict]sdk.ReviewStateType{
		forge.Commented:        sdk.ReviewStateComment,
		forge.Approved:         sdk.ReviewStateApproved,
		forge.ChangesRequested: sdk.ReviewStateRequestChanges,
	}
	r.review(t, number, states[verdict], body, comments)
}

// StartReview writes line comments without submitting them.
func (r Repo) StartReview(t testing.TB, number int, comments ...forge.NewLineComment) {
	t.Helper()
	r.review(t, number, sdk.ReviewStatePending, "Not finished.", comments)
}

func (r Repo) review(t testing.TB, number int, state sdk.ReviewStateType, body string, comments []forge.NewLineComment) {
	t.Helper()
	var onLines []Fields
	for _, comment := range comments {
		onLines = append(onLines, Fields{"path": comment.Path, "new_position": comment.Line, "body": comment.Body})
	}
	// Left to itself, Gitea takes a ref that lags behind a push.
	var pull sdk.PullRequest
	r.Call(t, http.MethodGet, fmt.Sprint("/pulls/", number), nil, &pull)
	r.Call(t, http.MethodPost, fmt.Sprintf("/pulls/%d/reviews", number), Fields{"event": state, "body": body, "commit_id": pull.Head.Sha, "comments": onLines}, nil)
}

// Approve approves the pull request's present head.
func (r Repo) Approve(t testing.TB, number int) {
	t.Helper()
	r.Review(t, number, forge.Approved, "")
}

// Reply answers a line comment with the form of the web page, which files the reply under the review that it answers.
func (r Repo) Reply(t testing.TB, number int, to forge.LineComment, body string) {
	t.Helper()
	reviews := r.Reviews(t, number)
	i := slices.IndexFunc(reviews, func(review forge.Review) bool {
		return slices.ContainsFunc(review.Comments, func(comment forge.LineComment) bool { return comment.ID == to.ID })
	})
	if i < 0 {
		t.Fatalf("pull request #%d has no line comment %s", number, to.ID)
	}
	side := "proposed"
	if to.OldSide {
		side = "previous"
	}
	form := url.Values{
		"origin": {"timeline"}, "reply": {reviews[i].ID}, "single_review": {"true"},
		"path": {to.Path}, "line": {strconv.Itoa(to.Line)}, "side": {side}, "content": {body},
	}
	server := r.user.server
	session := browser(t)
	submitForm(t, session, server.URL+"/user/login", url.Values{"user_name": {r.user.Login}, "password": {server.password}})
	// The first page after signing in sets the cookie that a form must repeat.
	page := jsonRequest(t, http.MethodGet, server.URL+"/user/settings/appearance", nil)
	send(t, session, page, nil)
	for _, cookie := range session.Jar.Cookies(page.URL) {
		if cookie.Name == "_csrf" {
			form.Set("_csrf", cookie.Value)
		}
	}
	submitForm(t, session, fmt.Sprintf("%s/%s/pulls/%d/files/reviews/comments", server.URL, r.Path, number), form)
}

// Merge merges a pull request with a merge commit.
func (r Repo) Merge(t testing.TB, number int) {
	t.Helper()
	check(t, r.Client(t).Merge(t.Context(), number, r.PullRequest(t, number).HeadCommit, forge.MergeCommit))
}

// PullRequest reads a pull request.
func (r Repo) PullRequest(t testing.TB, number int) forge.PullRequest {
	t.Helper()
	pull, err := r.Client(t).PullRequest(t.Context(), number)
	check(t, err)
	return pull
}

// PullRequestNumbers lists the pull requests in any state, oldest first.
func (r Repo) PullRequestNumbers(t testing.TB) []int {
	t.Helper()
	var numbers []int
	for page := 1; ; page++ {
		var pulls []sdk.Issue
		r.Call(t, http.MethodGet, fmt.Sprint("/issues?type=pulls&state=all&page=", page), nil, &pulls)
		if len(pulls) == 0 {
			slices.Sort(numbers)
			return numbers
		}
		for _, pull := range pulls {
			numbers = append(numbers, int(pull.Index))
		}
	}
}

// Reviews reads the submitted reviews, with their line comments.
func (r Repo) Reviews(t testing.TB, number int) []forge.Review {
	t.Helper()
	reviews, err := r.Client(t).Reviews(t.Context(), number)
	check(t, err)
	return reviews
}
