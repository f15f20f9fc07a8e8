package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/forge"
)

// Item is an issue or a pull request.
type Item struct {
	forge.Item
	ID                   int64
	Repo                 *Repo
	Title, Body, Author  string
	State                forge.PullState
	Labels, Assignees    []string
	CreatedAt, UpdatedAt time.Time
	Events               []Event
	Comments             []Note

	Draft        bool
	HeadRepo     *Repo
	Branch, Base string
	// Versions has one entry for each head, oldest first.
	Versions []Version
	Reviews  []*Review
	// checked is the head and the base whose mergeability was last asked for.
	checked string
}

// Event is a change of a label, an assignee or a reviewer.
type Event struct {
	ID             int64
	Kind           forge.EventKind
	Removed        bool
	Actor, Subject string
	CreatedAt      time.Time
}

// Note is a comment. One on a line has a path, and the id of its thread's first comment.
type Note struct {
	ID, Thread   int64
	Author, Body string
	Path         string
	Line         int
	CreatedAt    time.Time
}

// Review is a review, which is pending while it has no verdict.
type Review struct {
	// ID is lower than the ids of the comments, and VerdictID higher.
	ID, VerdictID        int64
	Author, Body, Commit string
	Verdict              forge.Verdict
	Comments             []Note
	SubmittedAt          time.Time
}

// Version is a head of a pull request.
type Version struct {
	ID              int64
	Head, MergeBase string
	CreatedAt       time.Time
}

// Errors of OpenPull and Merge.
var (
	ErrNoBranch     = errors.New("there is no such branch")
	ErrNoCommits    = errors.New("the branch has no commits that its base lacks")
	ErrDuplicate    = errors.New("a pull request is already open")
	ErrNotMergeable = errors.New("the pull request is not mergeable")
)

// Item returns an item, or nil. Where issues and pull requests share their numbers, it finds either.
func (r *Repo) Item(wanted forge.Item) *Item {
	return Find(r.Items, func(item *Item) bool {
		return item.Number == wanted.Number && (item.IsPull == wanted.IsPull || !r.host.SeparateNumbers)
	})
}

// Open numbers an item and adds it.
func (r *Repo) Open(item *Item) *Item {
	item.Number = 1
	for r.Item(item.Item) != nil {
		item.Number++
	}
	item.ID, item.Repo, item.State = r.host.NextID(), r, forge.Open
	item.CreatedAt = r.host.Now()
	item.UpdatedAt = item.CreatedAt
	r.Items = append(r.Items, item)
	return item
}

// OpenPull opens a pull request, if its branches allow that.
func (r *Repo) OpenPull(ctx context.Context, pull *Item) error {
	if pull.HeadRepo == nil || pull.HeadRepo.Head(pull.Branch) == "" || r.Head(pull.Base) == "" {
		return ErrNoBranch
	}
	isOpen := func(other *Item) bool {
		return other.State == forge.Open && other.HeadRepo == pull.HeadRepo && other.Branch == pull.Branch && other.Base == pull.Base
	}
	if slices.ContainsFunc(r.Items, isOpen) {
		return ErrDuplicate
	}
	if merged, _ := r.Git().IsAncestor(ctx, pull.HeadRepo.Head(pull.Branch), r.Head(pull.Base)); merged { // A fork's new commit is unknown here.
		return ErrNoCommits
	}
	pull.IsPull = true
	return r.Open(pull).noticePush(ctx)
}

// NoticePushes gives each open pull request the present head of its branch.
func (h *Host) NoticePushes(ctx context.Context) error {
	for _, repo := range h.Repos {
		for _, item := range repo.Items {
			if !item.IsPull || item.State != forge.Open {
				continue
			}
			if err := item.noticePush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (i *Item) noticePush(ctx context.Context) error {
	head := i.HeadRepo.Head(i.Branch)
	if head == "" || head == i.Head() {
		return nil
	}
	host, repo := i.Repo.host, i.Repo.Git()
	if err := repo.Run(ctx, "fetch", "--quiet", host.Dir(i.HeadRepo.Path), fmt.Sprintf("+refs/heads/%s:refs/pull/%d/head", i.Branch, i.Number)); err != nil {
		return err
	}
	mergeBase, err := repo.Output(ctx, "merge-base", head, i.Repo.Head(i.Base))
	i.Versions = append(i.Versions, Version{ID: host.NextID(), Head: head, MergeBase: mergeBase, CreatedAt: host.Now()})
	i.Touch()
	return err
}

// Head is the commit of a pull request.
func (i *Item) Head() string {
	if len(i.Versions) == 0 {
		return ""
	}
	return i.Versions[len(i.Versions)-1].Head
}

// Touch marks the item as updated.
func (i *Item) Touch() { i.UpdatedAt = i.Repo.host.Now() }

// note makes a comment, which the caller files.
func (i *Item) note(author, body string) Note {
	host := i.Repo.host
	if host.Now().Sub(i.UpdatedAt) > host.TouchInterval {
		i.Touch()
	}
	return Note{ID: host.NextID(), Author: author, Body: body, CreatedAt: host.Now()}
}

// Comment adds to the conversation.
func (i *Item) Comment(author, body string) Note {
	note := i.note(author, body)
	i.Comments = append(i.Comments, note)
	return note
}

// Review adds a review of the present head.
func (i *Item) Review(author string, verdict forge.Verdict, body string, comments []forge.NewLineComment) *Review {
	summary := i.note(author, body)
	review := &Review{ID: summary.ID, Author: author, Body: body, Commit: i.Head(), Verdict: verdict, SubmittedAt: summary.CreatedAt}
	for _, comment := range comments {
		note := i.note(author, comment.Body)
		note.Thread, note.Path, note.Line = note.ID, comment.Path, comment.Line
		review.Comments = append(review.Comments, note)
	}
	review.VerdictID = i.Repo.host.NextID()
	i.Reviews = append(i.Reviews, review)
	return review
}

// Reply answers in a thread, as a review of its own. It returns nil unless thread is the id of a thread's first comment.
func (i *Item) Reply(author string, thread int64, body string) *Review {
	for _, review := range i.Reviews {
		if first := Find(review.Comments, func(note Note) bool { return note.ID == thread && note.Thread == thread }); first.ID != 0 {
			reply := i.Review(author, forge.Commented, "", []forge.NewLineComment{{Path: first.Path, Line: first.Line, Body: body}})
			reply.Comments[0].Thread = thread
			return reply
		}
	}
	return nil
}

// Diff returns the changes of a version, in all files or in those named.
func (i *Item) Diff(ctx context.Context, version Version, paths ...string) (string, error) {
	var diff strings.Builder
	err := i.Repo.Git().Stream(ctx, nil, &diff, append([]string{"diff", version.MergeBase, version.Head, "--"}, paths...)...)
	return diff.String(), err
}

// Mergeability is unknown when it is first asked for after a push to either branch, as on a forge that then starts to work it out.
func (i *Item) Mergeability(ctx context.Context) forge.Mergeability {
	if commits := i.Head() + i.Repo.Head(i.Base); commits != i.checked || i.State != forge.Open {
		i.checked = commits
		return forge.MergeUnknown
	}
	if _, err := i.mergedTree(ctx); err != nil {
		return forge.MergeConflict
	}
	return forge.MergeClean
}

func (i *Item) mergedTree(ctx context.Context) (string, error) {
	return i.Repo.Git().Output(ctx, "merge-tree", "--write-tree", i.Repo.Head(i.Base), i.Head())
}

// Merge merges a pull request, with a merge commit or with one plain commit, and returns that.
func (i *Item) Merge(ctx context.Context, head string, squash bool) (string, error) {
	tree, err := i.mergedTree(ctx)
	if err != nil || i.State != forge.Open || i.Draft {
		return "", ErrNotMergeable
	}
	if head != "" && head != i.Head() {
		return "", forge.ErrHeadMoved
	}
	args := []string{"commit-tree", tree, "-m", i.Title, "-p", i.Repo.Head(i.Base)}
	if !squash {
		args = append(args, "-p", i.Head())
	}
	commit, err := i.Repo.Git().Output(ctx, args...)
	if err != nil {
		return "", err
	}
	i.State = forge.Merged
	i.Touch()
	return commit, i.Repo.Git().Run(ctx, "update-ref", "refs/heads/"+i.Base, commit)
}
