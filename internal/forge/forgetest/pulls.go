package forgetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
)

func pullRequest(s *scene) {
	ctx := s.Context()
	head := forge.Branch{Repo: s.path, Name: "dispatch/work"}
	if _, found, err := s.client.FindPullRequest(ctx, head); found || err != nil {
		s.Fatalf("before there is a pull request: %v, %v", found, err)
	}
	first := s.as(Bot).Commit(s, head.Name, map[string]string{"app.txt": changed})
	request := forge.NewPullRequest{Head: head, Base: "main", Title: "Count on", Body: "It adds four.", Draft: true}
	draft := must(s.client.OpenPullRequest(ctx, request))(s)
	want := forge.PullRequest{Title: "Count on", Body: "It adds four.", Author: Bot, State: forge.Open, Draft: true, Head: head, HeadCommit: first, Base: "main"}
	same(s, "the draft", draft, want, "Number", "URL", "Mergeability")
	if !strings.HasSuffix(draft.URL, fmt.Sprint("/", draft.Number)) {
		s.Errorf("pull request %d is at %q", draft.Number, draft.URL)
	}
	s.eventually("the draft has no conflict", func() bool { return s.readPull(draft.Number).Mergeability == forge.MergeClean })
	if _, err := s.client.OpenPullRequest(ctx, request); forge.Refusal(err).Status == 0 {
		s.Errorf("a second pull request from the branch: %v", err)
	}
	if err := s.client.Merge(ctx, draft.Number, first, forge.MergeCommit); forge.Refusal(err).Status == 0 {
		s.Errorf("the merge of a draft: %v", err)
	}
	s.owner.Close(s, pullItem(draft))
	s.finds(head, draft.Number, forge.Closed)

	request.Draft = false
	pull := must(s.client.OpenPullRequest(ctx, request))(s)
	s.finds(head, pull.Number, forge.Open)
	s.ok(s.client.SetDescription(ctx, pull.Number, "A receipt."))
	want.Draft, want.Body = false, "A receipt."
	same(s, "the pull request", s.readPull(pull.Number), want, "Number", "URL", "Mergeability")
	asIssue := forge.Issue{Item: pullItem(pull), Title: want.Title, Body: want.Body, Author: Bot, Open: true}
	same(s, "it as an issue", must(s.client.Issue(ctx, pullItem(pull)))(s), asIssue, "URL", "CreatedAt")
	diff := must(s.client.Diff(ctx, pull.Number))(s)
	if !strings.HasPrefix(diff, "diff --git a/app.txt b/app.txt\n") || !strings.HasSuffix(diff, "+++ b/app.txt\n@@ -1,3 +1,4 @@\n one\n-two\n+2\n three\n+four\n") {
		s.Errorf("the diff:\n%s", diff)
	}

	second := s.owner.Commit(s, head.Name, map[string]string{"theirs.txt": "A person's own push.\n"})
	if err := s.client.Merge(ctx, pull.Number, first, forge.Squash); !errors.Is(err, forge.ErrHeadMoved) {
		s.Errorf("the merge of an earlier head: %v", err)
	}
	if s.client.Merge(ctx, pull.Number, "", forge.Squash) == nil || s.client.Merge(ctx, pull.Number, second, "octopus") == nil {
		s.Error("a merge with no commit, or an unknown method, succeeded")
	}
	s.finds(head, pull.Number, forge.Open)
	before := must(s.client.BranchHead(ctx, "main"))(s)
	s.ok(s.client.Merge(ctx, pull.Number, second, forge.Squash))
	s.finds(head, pull.Number, forge.Merged)
	same(s, "the merged head", s.readPull(pull.Number).HeadCommit, second)
	if after := must(s.client.BranchHead(ctx, "main"))(s); after == before || after == second {
		s.Errorf("main is at %s, which is no squashed commit", after)
	}
}

func (s *scene) finds(head forge.Branch, number int, state forge.PullState) {
	s.Helper()
	pull, found, err := s.client.FindPullRequest(s.Context(), head)
	if err != nil || !found || pull.Number != number || pull.State != state {
		s.Fatalf("found %+v, %v, %v; want number %d, %s", pull, found, err, number, state)
	}
}

func conflict(s *scene) {
	pull := s.openPull()
	s.owner.Commit(s, "main", map[string]string{"other.txt": "No conflict.\n"})
	s.eventually("the forge has checked a harmless change", func() bool { return s.readPull(pull.Number).Mergeability == forge.MergeClean })

	s.owner.Commit(s, "main", map[string]string{"app.txt": "one\nzwei\nthree\n"})
	s.eventually("there is a conflict", func() bool { return s.readPull(pull.Number).Mergeability == forge.MergeConflict })

	resolved := s.as(Bot).Commit(s, "work", map[string]string{"app.txt": original, "new.txt": "four\n"})
	s.eventually("the conflict is gone", func() bool { return s.readPull(pull.Number).Mergeability == forge.MergeClean })
	s.ok(s.client.Merge(s.Context(), pull.Number, resolved, forge.MergeCommit))
	same(s, "the state", s.readPull(pull.Number).State, forge.Merged)
}

func fork(s *scene) {
	ctx := s.Context()
	reader := s.clientOf(s.as(Reader).Config())
	own := must(reader.Fork(ctx))(s)
	same(s, "the fork", own, forge.Repo{Path: Reader + "/fork", DefaultBranch: "main", CanPush: true})
	same(s, "the fork, asked for again", must(reader.Fork(ctx))(s), own)

	head := forge.Branch{Repo: own.Path, Name: "work"}
	commit := s.as(Reader).InFork(own.Path).Commit(s, head.Name, map[string]string{"app.txt": changed})
	pull := must(reader.OpenPullRequest(ctx, forge.NewPullRequest{Head: head, Base: "main", Title: "From a fork"}))(s)
	want := forge.PullRequest{Number: pull.Number, Title: "From a fork", Author: Reader, State: forge.Open, Head: head, HeadCommit: commit, Base: "main"}
	same(s, "the new pull request", pull, want, "URL", "Mergeability")
	same(s, "the pull request", must(reader.PullRequest(ctx, pull.Number))(s), want, "URL", "Mergeability")

	// A branch of the same name in the repo itself is another branch.
	inRepo := s.openPull()
	s.finds(forge.Branch{Repo: s.path, Name: "work"}, inRepo.Number, forge.Open)
	if found, ok, err := reader.FindPullRequest(ctx, head); !ok || found.Number != pull.Number {
		s.Errorf("found %+v, %v", found, err)
	}
	if err := reader.Merge(ctx, pull.Number, commit, forge.MergeCommit); forge.Refusal(err).Status == 0 {
		s.Errorf("a reader's merge: %v", err)
	}
}

func reviews(s *scene) {
	ctx := s.Context()
	pull := s.openPull()
	item := pullItem(pull)
	s.owner.RequestReview(s, pull.Number, Writer)
	same(s, "the events", must(s.client.Events(ctx, item))(s), []forge.Event{{Kind: forge.ReviewRequested, Actor: Owner, Subject: Writer}}, "ID", "CreatedAt")
	s.as(Reader).StartReview(s, pull.Number, forge.NewLineComment{Path: "app.txt", Line: 4, Body: "Not sent yet."})
	same(s, "the reviews before any is submitted", must(s.clientOf(s.as(Reader).Config()).Reviews(ctx, pull.Number))(s), nil)

	s.as(Writer).Review(s, pull.Number, forge.ChangesRequested, "Two things.",
		forge.NewLineComment{Path: "app.txt", Line: 2, Body: "Spell it."}, forge.NewLineComment{Path: "app.txt", Line: 4, Body: "Why four?"})
	first := must(s.client.Reviews(ctx, pull.Number))(s)
	want := []forge.Review{{Author: Writer, Verdict: forge.ChangesRequested, Body: "Two things.", Commit: pull.HeadCommit, Comments: []forge.LineComment{
		{Author: Writer, Path: "app.txt", Line: 2, Body: "Spell it."},
		{Author: Writer, Path: "app.txt", Line: 4, Body: "Why four?"},
	}}}
	var conversation []forge.Comment
	if s.forge.SplitsReviews {
		conversation = []forge.Comment{{Author: Writer, Body: want[0].Body}}
		want = []forge.Review{
			{Author: Writer, Verdict: forge.Commented, Commit: pull.HeadCommit, Comments: want[0].Comments},
			{Author: Writer, Verdict: forge.ChangesRequested, Commit: pull.HeadCommit},
		}
	}
	same(s, "the review", first, want, "ID", "Thread", "Hunk", "CreatedAt", "SubmittedAt")
	if s.Failed() {
		return
	}

	asked := first[0].Comments[1]
	s.ok(s.client.Reply(ctx, pull.Number, asked, "It comes next."))
	s.owner.Reply(s, pull.Number, asked, "Fair enough.")
	s.ok(s.client.Reply(ctx, pull.Number, s.thread(pull, asked)[2], "Thanks."))
	same(s, "the thread", s.thread(pull, asked), []forge.LineComment{
		{Author: Writer, Path: "app.txt", Line: 4, Body: "Why four?"},
		{Author: Bot, Path: "app.txt", Line: 4, Body: "It comes next."},
		{Author: Owner, Path: "app.txt", Line: 4, Body: "Fair enough."},
		{Author: Bot, Path: "app.txt", Line: 4, Body: "Thanks."},
	}, "ID", "Thread", "Hunk", "CreatedAt")

	// An approval stays with the commit that it was for.
	s.owner.Review(s, pull.Number, forge.Approved, "")
	pushed := s.as(Bot).Commit(s, "work", map[string]string{"later.txt": "Not approved.\n"})
	s.eventually("the diff has the push", func() bool { return strings.Contains(must(s.client.Diff(ctx, pull.Number))(s), "later.txt") })
	findings := []forge.NewLineComment{{Path: "later.txt", Line: 1, Body: "Needless."}, {Path: "app.txt", Line: 3, Body: "A line that did not change."}}
	s.ok(s.client.PostReview(ctx, pull.Number, forge.NewReview{Commit: pushed, Body: "My findings.", Comments: findings}))

	all := must(s.client.Reviews(ctx, pull.Number))(s)
	distinct(s, all, func(review forge.Review) string { return review.ID })
	same(s, "the first review's id", all[0].ID, first[0].ID)
	same(s, "the last reviews", all[len(all)-2:], []forge.Review{
		{Author: Owner, Verdict: forge.Approved, Commit: pull.HeadCommit},
		{Author: Bot, Verdict: forge.Commented, Body: "My findings.", Commit: pushed, Comments: []forge.LineComment{
			{Author: Bot, Path: "later.txt", Line: 1, Body: "Needless."},
			{Author: Bot, Path: "app.txt", Line: 3, Body: "A line that did not change."},
		}},
	}, "ID", "Thread", "Hunk", "CreatedAt", "SubmittedAt")

	s.owner.Comment(s, item, "Not part of a review.")
	conversation = append(conversation, forge.Comment{Author: Owner, Body: "Not part of a review."})
	same(s, "the conversation", must(s.client.Comments(ctx, item))(s), conversation, "ID", "CreatedAt")
}

// thread returns a comment with its replies, oldest first.
func (s *scene) thread(pull forge.PullRequest, root forge.LineComment) []forge.LineComment {
	s.Helper()
	var comments []forge.LineComment
	for _, review := range must(s.client.Reviews(s.Context(), pull.Number))(s) {
		comments = append(comments, review.Comments...)
	}
	distinct(s, comments, func(comment forge.LineComment) string { return comment.ID })
	comments = slices.DeleteFunc(comments, func(comment forge.LineComment) bool { return comment.Thread != root.Thread })
	// Every forge counts its ids up, and its times only in seconds.
	slices.SortFunc(comments, func(a, b forge.LineComment) int {
		return strings.Compare(fmt.Sprintf("%20s", a.ID), fmt.Sprintf("%20s", b.ID))
	})
	return comments
}
