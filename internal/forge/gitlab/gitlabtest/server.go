// Package gitlabtest is a scripted GitLab on loopback, with real git behind its API. It serves no git itself.
// It is written from GitLab's documentation and source, and has not been compared with a running GitLab.
package gitlabtest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// Server is one GitLab. Its host's lock guards its fields too.
type Server struct {
	Host *model.Host
	// HidesApprovalTimes makes it an older GitLab, which does not say when an approval was given.
	HidesApprovalTimes bool
	// Revoked has the logins whose approvals no longer stand.
	Revoked map[string]bool
	// MergedResults maps a merge request's head to the commit, if it is another, on which its pipeline runs.
	MergedResults map[string]string

	t      testing.TB
	drafts []draft
	// copying has the forks that have not been asked for since they were made.
	copying map[*model.Repo]bool
}

// New starts a server that ends with the test. A quick action in any text that it is sent fails the test.
func New(t testing.TB) *Server {
	t.Helper()
	testenv.Tool(t, "git")
	s := &Server{t: t, Revoked: map[string]bool{}, MergedResults: map[string]string{}, copying: map[*model.Repo]bool{}}
	s.Host = &model.Host{
		Root:            t.TempDir(),
		SeparateNumbers: true,
		TouchInterval:   time.Minute,
		UploadAddress:   func(id, name string) string { return "/uploads/" + id + "/" + name },
	}
	server := httptest.NewServer(s.api())
	t.Cleanup(server.Close)
	s.Host.URL = server.URL
	return s
}

// AddRepo makes an empty project.
func (s *Server) AddRepo(t testing.TB, path string) {
	t.Helper()
	s.Host.Lock()
	defer s.Host.Unlock()
	if _, err := s.Host.AddRepo(t.Context(), path, ""); err != nil {
		t.Fatal(err)
	}
}

type object = model.Object

// request is a request to the API, with what has been looked up for it.
type request struct {
	*http.Request
	reply http.Header
	login string
	repo  *model.Repo
	item  *model.Item
}

// endpoint answers with a status and a body. It runs with the server locked.
type endpoint func(r *request) (int, any)

func refuse(status int) (int, any) {
	return status, object{"message": strconv.Itoa(status) + " " + http.StatusText(status)}
}

func (s *Server) api() http.Handler {
	const project = "/projects/{project}"
	const pull, commit = project + "/merge_requests/{pull}", project + "/repository/commits/{commit}"
	endpoints := map[string]endpoint{
		"GET /user":                              s.self,
		"GET /users":                             s.findUsers,
		"GET " + project:                         s.getProject,
		"GET " + project + "/members/all/{user}": s.member,
		"GET " + project + "/forks":              s.listForks,
		"POST " + project + "/fork":              s.fork,
		"GET " + project + "/repository/branches/{branch}": s.branch,
		"GET " + project + "/uploads/{secret}/{name}":      s.upload,
		"GET " + project + "/issues":                       s.listItems(false),

		"GET " + project + "/merge_requests":  s.listItems(true),
		"POST " + project + "/merge_requests": s.createPull,
		"PUT " + pull:                         s.editPull,
		"PUT " + pull + "/merge":              s.merge,
		"GET " + pull + "/raw_diffs":          s.rawDiff,
		"GET " + pull + "/versions":           s.listVersions,
		"GET " + pull + "/versions/{version}": s.getVersion,
		"GET " + pull + "/approvals":          s.approvals,

		"POST " + pull + "/discussions/{thread}/notes": s.createReply,
		"GET " + pull + "/draft_notes":                 s.listDrafts,
		"POST " + pull + "/draft_notes":                s.createDraft,
		"DELETE " + pull + "/draft_notes/{draft}":      s.deleteDraft,
		"POST " + pull + "/draft_notes/bulk_publish":   s.publishDrafts,

		"GET " + commit:                                 s.getCommit,
		"GET " + commit + "/merge_requests":             s.pullsOfCommit,
		"GET " + commit + "/statuses":                   s.listStatuses,
		"GET " + project + "/pipelines":                 s.listPipelines,
		"GET " + project + "/pipelines/{pipeline}/jobs": s.listJobs,
		"GET " + project + "/jobs/{job}/trace":          s.trace,
	}
	for _, item := range []string{project + "/issues/{issue}", pull} {
		endpoints["GET "+item] = s.getItem
		endpoints["GET "+item+"/resource_label_events"] = s.listLabelEvents
		endpoints["GET "+item+"/discussions"] = s.listDiscussions
		endpoints["POST "+item+"/notes"] = s.createNote
	}

	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.t.Errorf("the scripted GitLab has no %s %s", r.Method, r.URL)
		http.NotFound(w, r)
	})
	for pattern, answer := range endpoints {
		mux.HandleFunc(strings.Replace(pattern, " ", " /api/v4", 1), func(w http.ResponseWriter, r *http.Request) {
			s.Host.Lock()
			defer s.Host.Unlock()
			status, body := s.serve(&request{Request: r, reply: w.Header()}, answer)
			s.Host.Respond(w, r, status, body)
		})
	}
	return mux
}

// serve signs the user in, and looks up what the path names.
func (s *Server) serve(r *request, answer endpoint) (int, any) {
	user := s.Host.SignIn(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if user == nil {
		return refuse(http.StatusUnauthorized)
	}
	r.login = user.Login
	if name := r.PathValue("project"); name != "" {
		r.repo = model.Find(s.Host.Repos, func(repo *model.Repo) bool {
			return strings.EqualFold(repo.Path, name) || repo.ID == r.number("project")
		})
		if r.repo == nil || r.repo.Roles[r.login] == model.NoAccess {
			return refuse(http.StatusNotFound)
		}
	}
	if number := r.number("issue") + r.number("pull"); number != 0 {
		if r.item = r.repo.Item(forge.Item{Number: int(number), IsPull: r.number("pull") != 0}); r.item == nil {
			return refuse(http.StatusNotFound)
		}
	}
	return answer(r)
}

// number returns a number in the path, or zero.
func (r *request) number(name string) int64 {
	number, _ := strconv.ParseInt(r.PathValue(name), 10, 64)
	return number
}

// page cuts a list, and names the next page.
func (r *request) page(all []object) (int, any) {
	entries, next := model.Page(r.Request, all)
	if next != 0 {
		r.reply.Set("X-Next-Page", strconv.Itoa(next))
	}
	return http.StatusOK, entries
}

// fields has what any request can send. A field that GitLab does not know fails the test.
type fields struct {
	Body, Note, Title, Description, SHA string
	SourceBranch                        string `json:"source_branch"`
	TargetBranch                        string `json:"target_branch"`
	TargetProject                       int64  `json:"target_project_id"`
	Squash                              bool
	Position                            *position
}

// quickAction matches some of GitLab's commands where it looks for them.
var quickAction = regexp.MustCompile(`(?im)^/(?:merge|approve|close|label|assign)(?: .*|\s*)$`)

func (s *Server) decode(r *request) (sent fields) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&sent); err != nil {
		s.t.Errorf("%s %s: %v", r.Method, r.URL, err)
	}
	for _, text := range []string{sent.Body, sent.Note, sent.Description} {
		if command := quickAction.FindString(strings.TrimSpace(strings.ReplaceAll(text, "\r", ""))); command != "" {
			s.t.Errorf("GitLab would have run %q", command)
		}
	}
	return sent
}

// milliseconds writes a time as GitLab does.
func milliseconds(t time.Time) string { return t.Format("2006-01-02T15:04:05.000Z07:00") }
