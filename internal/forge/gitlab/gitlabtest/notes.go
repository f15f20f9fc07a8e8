package gitlabtest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
)

func (s *Server) listLabelEvents(r *request) (int, any) {
	events := slices.DeleteFunc(slices.Clone(r.item.Events), func(event model.Event) bool { return event.Kind != forge.Labeled })
	return r.page(model.Map(events, func(event model.Event) object {
		action := map[bool]string{false: "add", true: "remove"}[event.Removed]
		return object{"id": event.ID, "action": action, "user": s.user(event.Actor), "label": object{"name": event.Subject}, "created_at": milliseconds(event.CreatedAt)}
	}))
}

func (s *Server) note(note model.Note, system bool) object {
	reply := object{"id": note.ID, "body": note.Body, "author": s.user(note.Author), "system": system, "created_at": milliseconds(note.CreatedAt)}
	if note.Path != "" {
		reply["type"] = "DiffNote"
		reply["position"] = object{"position_type": "text", "old_path": note.Path, "new_path": note.Path, "new_line": note.Line}
	}
	return reply
}

// listDiscussions files everything that happened to an item as notes, in threads.
func (s *Server) listDiscussions(r *request) (int, any) {
	threads := map[int64][]object{}
	add := func(note model.Note, system bool) {
		thread := cmp.Or(note.Thread, note.ID)
		threads[thread] = append(threads[thread], s.note(note, system))
	}
	for _, comment := range r.item.Comments {
		add(comment, false)
	}
	for _, event := range r.item.Events {
		text := map[forge.EventKind]string{forge.Assigned: "assigned to @", forge.ReviewRequested: "requested review from @"}[event.Kind]
		if event.Removed {
			text = "unassigned @"
		}
		if event.Kind != forge.Labeled {
			add(model.Note{ID: event.ID, Author: event.Actor, Body: text + event.Subject, CreatedAt: event.CreatedAt}, true)
		}
	}
	for _, review := range r.item.Reviews {
		if review.Verdict == "" {
			continue
		}
		if review.Body != "" {
			add(model.Note{ID: review.ID, Author: review.Author, Body: review.Body, CreatedAt: review.SubmittedAt}, false)
		}
		for _, comment := range review.Comments {
			add(comment, false)
		}
		if text := map[forge.Verdict]string{forge.Approved: "approved this merge request", forge.ChangesRequested: "requested changes"}[review.Verdict]; text != "" {
			add(model.Note{ID: review.VerdictID, Author: review.Author, Body: text, CreatedAt: review.SubmittedAt}, true)
		}
	}
	return r.page(model.Map(slices.Sorted(maps.Keys(threads)), func(id int64) object { return object{"id": fmt.Sprintf("%040d", id), "notes": threads[id]} }))
}

func (s *Server) createNote(r *request) (int, any) {
	return http.StatusCreated, s.note(r.item.Comment(r.login, s.decode(r).Body), false)
}

func (s *Server) createReply(r *request) (int, any) {
	review := r.item.Reply(r.login, r.number("thread"), s.decode(r).Body)
	if review == nil {
		return refuse(http.StatusNotFound)
	}
	return http.StatusCreated, s.note(review.Comments[0], false)
}

// approvals keeps an approval through later pushes, as GitLab does by default.
func (s *Server) approvals(r *request) (int, any) {
	standing := map[string]*model.Review{}
	for _, review := range r.item.Reviews {
		if review.Verdict == forge.Approved && !s.Revoked[review.Author] {
			standing[review.Author] = review
		} else if review.Verdict == forge.ChangesRequested {
			delete(standing, review.Author)
		}
	}
	return http.StatusOK, object{"approved_by": model.Map(slices.Sorted(maps.Keys(standing)), func(login string) object {
		if s.HidesApprovalTimes {
			return object{"user": s.user(login)}
		}
		return object{"user": s.user(login), "approved_at": milliseconds(standing[login].SubmittedAt)}
	})}
}

type position struct {
	Type     string `json:"position_type"`
	BaseSHA  string `json:"base_sha"`
	StartSHA string `json:"start_sha"`
	HeadSHA  string `json:"head_sha"`
	OldPath  string `json:"old_path"`
	NewPath  string `json:"new_path"`
	OldLine  int    `json:"old_line"`
	NewLine  int    `json:"new_line"`
}

type draft struct {
	id           int64
	item         *model.Item
	author, text string
	position     *position
}

// AddDraft gives a user an unpublished comment on a merge request.
func (s *Server) AddDraft(login, path string, number int, text string) {
	s.Host.As(login, path).Do(func(repo *model.Repo) {
		s.drafts = append(s.drafts, draft{id: s.Host.NextID(), item: repo.Item(forge.Item{Number: number, IsPull: true}), author: login, text: text})
	})
}

func (r *request) owns(d draft) bool { return d.item == r.item && d.author == r.login }

func (s *Server) ownDrafts(r *request) []draft {
	return slices.DeleteFunc(slices.Clone(s.drafts), func(d draft) bool { return !r.owns(d) })
}

func (s *Server) listDrafts(r *request) (int, any) {
	return http.StatusOK, model.Map(s.ownDrafts(r), func(d draft) object { return object{"id": d.id, "note": d.text} })
}

func (s *Server) createDraft(r *request) (int, any) {
	sent := s.decode(r)
	made := draft{id: s.Host.NextID(), item: r.item, author: r.login, text: sent.Note, position: sent.Position}
	s.drafts = append(s.drafts, made)
	return http.StatusCreated, object{"id": made.id, "note": made.text}
}

func (s *Server) deleteDraft(r *request) (int, any) {
	s.drafts = slices.DeleteFunc(s.drafts, func(d draft) bool { return r.owns(d) && d.id == r.number("draft") })
	return http.StatusNoContent, nil
}

// publishDrafts drops a comment whose position is wrong, as GitLab does.
func (s *Server) publishDrafts(r *request) (int, any) {
	var summary string
	var comments []forge.NewLineComment
	for _, d := range s.ownDrafts(r) {
		if d.position == nil {
			summary += d.text
		} else if isInDiff(r, d.position) {
			comments = append(comments, forge.NewLineComment{Path: d.position.NewPath, Line: d.position.NewLine, Body: d.text})
		}
	}
	s.drafts = slices.DeleteFunc(s.drafts, r.owns)
	r.item.Review(r.login, forge.Commented, summary, comments)
	return http.StatusNoContent, nil
}

// isInDiff reports whether a position names a line that was added by its new number alone, or one that did not change by both.
// It compares the two files, which is enough while no line occurs twice.
func isInDiff(r *request, p *position) bool {
	if !slices.ContainsFunc(r.item.Versions, func(v model.Version) bool { return v.Head == p.HeadSHA && v.MergeBase == p.BaseSHA }) {
		return false
	}
	before, _ := r.repo.Git().Output(r.Context(), "show", p.BaseSHA+":"+p.OldPath) // A new file has no old lines.
	after, err := r.repo.Git().Output(r.Context(), "show", p.HeadSHA+":"+p.NewPath)
	lines := strings.Split(after, "\n")
	if err != nil || p.NewLine < 1 || p.NewLine > len(lines) {
		return false
	}
	return slices.Index(strings.Split(before, "\n"), lines[p.NewLine-1])+1 == p.OldLine
}
