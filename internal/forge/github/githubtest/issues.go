package githubtest

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
)

func stateOf(item *model.Item) string {
	if item.State == forge.Open {
		return "open"
	}
	return "closed"
}

// item has the fields that an issue and a pull request share.
func (s *Server) item(item *model.Item, kind string) object {
	labels := model.Map(item.Labels, func(name string) object {
		return s.entity(1, object{"name": name, "description": "", "color": "336699", "default": false, "archived_at": nil, "archived_by": nil})
	})
	return s.entity(item.ID, object{
		"number": item.Number, "title": item.Title, "body": item.Body, "user": s.user(item.Author), "state": stateOf(item), "locked": false,
		"labels": labels, "assignee": nil, "assignees": model.Map(item.Assignees, s.user), "milestone": nil, "comments": len(item.Comments),
		"html_url":   fmt.Sprintf("%s/%s/%d", item.Repo.URL(), kind, item.Number),
		"created_at": seconds(item.CreatedAt), "updated_at": seconds(item.UpdatedAt), "closed_at": nil, "author_association": "NONE",
	}, "comments")
}

func (s *Server) issue(item *model.Item) object {
	reply := s.withLinks(s.item(item, "issues"), "events", "labels", "repository")
	if item.IsPull {
		reply["pull_request"] = s.withLinks(object{"url": s.URL}, "diff", "html", "patch")
	}
	return reply
}

func (s *Server) listIssues(r *request) (int, any) {
	if r.FormValue("state") != "all" || r.FormValue("sort") != "updated" || r.FormValue("direction") != "desc" {
		s.t.Errorf("the scripted GitHub cannot list issues by %s", r.URL.RawQuery)
	}
	return http.StatusOK, r.page(model.Map(r.repo.UpdatedSince(r.FormValue("since")), s.issue))
}

// markdownImage matches an image, and captures its address.
var markdownImage = regexp.MustCompile(`!\[[^]]*\]\(([^)]+)\)`)

// inMedia replaces a text with its HTML, if the request asks for that. The images there have signed addresses.
func inMedia(r *request, reply object) object {
	if strings.Contains(r.Header.Get("Accept"), ".html+json") {
		reply["body_html"] = markdownImage.ReplaceAllString(reply["body"].(string), `<img src="$1?v=1&amp;jwt=signed">`)
		delete(reply, "body")
	}
	return reply
}

func (s *Server) getIssue(r *request) (int, any) { return http.StatusOK, inMedia(r, s.issue(r.item)) }

func (s *Server) listEvents(r *request) (int, any) {
	return http.StatusOK, r.page(model.Map(r.item.Events, func(event model.Event) object {
		reply := s.entity(event.ID, object{
			"actor": s.user(event.Actor), "created_at": seconds(event.CreatedAt), "commit_id": nil, "commit_url": nil, "performed_via_github_app": nil,
		})
		name := string(event.Kind)
		switch event.Kind {
		case forge.Labeled:
			reply["label"] = object{"name": event.Subject, "color": "336699"}
		case forge.Assigned:
			reply["actor"], reply["assignee"], reply["assigner"] = s.user(event.Subject), s.user(event.Subject), s.user(event.Actor)
		case forge.ReviewRequested:
			name = "review_requested"
			reply["requested_reviewer"], reply["review_requester"] = s.user(event.Subject), s.user(event.Actor)
		}
		if event.Removed {
			name = "un" + name
		}
		reply["event"] = name
		return reply
	}))
}

func (s *Server) comment(note model.Note) object {
	return s.entity(note.ID, object{
		"body": note.Body, "user": s.user(note.Author), "created_at": seconds(note.CreatedAt), "updated_at": seconds(note.CreatedAt), "author_association": "NONE",
	}, "html", "issue")
}

func (s *Server) listComments(r *request) (int, any) {
	return http.StatusOK, r.page(model.Map(r.item.Comments, func(note model.Note) object { return inMedia(r, s.comment(note)) }))
}

func (s *Server) createComment(r *request) (int, any) {
	var sent struct{ Body string }
	r.decode(&sent)
	return http.StatusCreated, s.comment(r.item.Comment(r.login, sent.Body))
}

// serveAttachment serves an image of a private repo only by its signed address, as GitHub does for an App.
func (s *Server) serveAttachment(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("jwt") != "signed" {
		http.NotFound(w, r)
		return
	}
	http.Redirect(w, r, s.storage+"/"+strings.ReplaceAll(r.PathValue("id"), "-", ""), http.StatusFound)
}

// serveStorage serves an upload or a job's log by its id. No token may come here.
func (s *Server) serveStorage(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		s.t.Errorf("a token was sent to the storage server with %s", r.URL)
	}
	s.host.Lock()
	defer s.host.Unlock()
	id := strings.TrimPrefix(r.URL.Path, "/")
	for _, repo := range s.host.Repos {
		content, found := repo.Uploads[id]
		if job := model.Find(repo.Checks, func(check model.Check) bool { return fmt.Sprint(check.ID) == id }); job.ID != 0 {
			content, found = []byte(job.Log), true
		}
		if found {
			s.host.Respond(w, r, http.StatusOK, model.Raw(content))
			return
		}
	}
	http.NotFound(w, r)
}
