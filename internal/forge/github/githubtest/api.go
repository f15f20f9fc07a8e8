package githubtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
)

// object is a JSON reply.
type object = model.Object

// request is a request to the API, with what has been looked up for it.
type request struct {
	*http.Request
	// reply is the header of the response.
	reply http.Header
	token string
	login string
	repo  *model.Repo
	item  *model.Item
}

// endpoint answers with a status and a body. It runs with the server locked.
type endpoint func(r *request) (int, any)

func refuse(status int, message string) (int, any) {
	return status, object{"message": message, "documentation_url": "https://docs.github.com/rest"}
}

func notFound() (int, any) { return refuse(http.StatusNotFound, "Not Found") }

func invalid(detail object) (int, any) {
	return http.StatusUnprocessableEntity, object{"message": "Validation Failed", "documentation_url": "https://docs.github.com/rest", "errors": []object{detail}}
}

func (r *request) repoPath() string {
	return strings.ToLower(r.PathValue("owner") + "/" + r.PathValue("repo"))
}

// number returns a number in the path.
func (r *request) number(name string) int64 {
	number, _ := strconv.ParseInt(r.PathValue(name), 10, 64) // Nothing has the number zero.
	return number
}

// decode reads the body, which has been held to the description.
func (r *request) decode(into any) { _ = json.NewDecoder(r.Body).Decode(into) }

// page cuts a list, and links to the next page.
func (r *request) page(all []object) []object {
	entries, next := model.Page(r.Request, all)
	if next != 0 {
		query := r.URL.Query()
		query.Set("page", strconv.Itoa(next))
		r.reply.Set("Link", fmt.Sprintf(`<http://%s/api/v3%s?%s>; rel="next"`, r.Host, r.URL.Path, query.Encode()))
	}
	return entries
}

// endpoints has the operations by their method and their path in GitHub's description.
func (s *Server) endpoints() map[string]endpoint {
	const repo = "/repos/{owner}/{repo}"
	const issue, pull = repo + "/issues/{issue_number}", repo + "/pulls/{pull_number}"
	return map[string]endpoint{
		"GET /app":                      s.asApp(s.describeApp),
		"GET " + repo + "/installation": s.asApp(s.installation),
		"POST /app/installations/{installation_id}/access_tokens": s.asApp(s.mint),
		"DELETE /installation/token":                              s.revoke,

		"GET /user":   s.self,
		"GET " + repo: s.needing("metadata", "read", s.describe),
		"GET " + repo + "/collaborators/{username}/permission": s.needing("metadata", "read", s.permission),
		"POST " + repo + "/forks":                              s.needing("contents", "read", s.fork),
		"GET " + repo + "/git/ref/{ref...}":                    s.needing("contents", "read", s.ref),

		"GET " + repo + "/issues":     s.needing("issues", "read", s.listIssues),
		"GET " + issue:                s.needing("issues", "read", s.getIssue),
		"GET " + issue + "/events":    s.needing("issues", "read", s.listEvents),
		"GET " + issue + "/comments":  s.needing("issues", "read", s.listComments),
		"POST " + issue + "/comments": s.needing("issues", "write", s.createComment),

		"GET " + repo + "/pulls":                          s.needing("pull_requests", "read", s.listPulls),
		"POST " + repo + "/pulls":                         s.needing("pull_requests", "write", s.createPull),
		"GET " + pull:                                     s.needing("pull_requests", "read", s.getPull),
		"PATCH " + pull:                                   s.needing("pull_requests", "write", s.editPull),
		"PUT " + pull + "/merge":                          s.needing("contents", "write", s.merge),
		"GET " + pull + "/reviews":                        s.needing("pull_requests", "read", s.listReviews),
		"POST " + pull + "/reviews":                       s.needing("pull_requests", "write", s.createReview),
		"GET " + pull + "/comments":                       s.needing("pull_requests", "read", s.listLineComments),
		"POST " + pull + "/comments/{comment_id}/replies": s.needing("pull_requests", "write", s.createReply),

		"GET " + repo + "/commits/{ref}/status":       s.needing("statuses", "read", s.combinedStatus),
		"GET " + repo + "/commits/{ref}/check-runs":   s.needing("checks", "read", s.listCheckRuns),
		"GET " + repo + "/check-runs/{check_run_id}":  s.needing("checks", "read", s.getCheckRun),
		"GET " + repo + "/actions/runs":               s.needing("actions", "read", s.listWorkflowRuns),
		"GET " + repo + "/actions/jobs/{job_id}/logs": s.needing("actions", "read", s.jobLog),
	}
}

func (s *Server) api(described *description) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.t.Errorf("the scripted GitHub has no %s %s", r.Method, r.URL.Path)
		http.NotFound(w, r)
	})
	for pattern, answer := range s.endpoints() {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			sent, err := io.ReadAll(r.Body)
			if err != nil {
				return // The client has left.
			}
			r.Body = io.NopCloser(bytes.NewReader(sent))
			if err := described.checkRequest(pattern, r.URL.Query(), sent); err != nil {
				s.t.Errorf("the request %s %s differs from GitHub's description: %v", r.Method, r.URL, err)
			}

			s.host.Lock()
			defer s.host.Unlock()
			status, body := refuse(http.StatusForbidden, "API rate limit exceeded")
			if s.now().Before(s.limitEnd) {
				w.Header().Set("X-RateLimit-Remaining", "0")
				w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(s.limitEnd.Unix(), 10))
			} else {
				_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
				status, body = answer(&request{Request: r, reply: w.Header(), token: token})
			}
			if err := described.checkResponse(pattern, status, body); err != nil {
				s.t.Errorf("the response to %s %s differs from GitHub's description: %v", r.Method, r.URL, err)
			}
			s.host.Respond(w, r, status, body)
		})
	}
	return mux
}

// needing lets through only the requests whose token has a permission on the repo, and looks up what their path names.
func (s *Server) needing(permission, level string, next endpoint) endpoint {
	return func(r *request) (int, any) {
		if status := s.check(r.token, r.repoPath(), permission, level); status != http.StatusOK {
			return refuse(status, http.StatusText(status))
		}
		r.login = AppLogin
		if user := s.host.SignIn(r.token); user != nil {
			r.login = user.Login
		}
		r.repo = s.host.Repo(r.repoPath())
		if r.PathValue("issue_number") == "" && r.PathValue("pull_number") == "" {
			return next(r)
		}
		r.item = r.repo.Item(forge.Item{Number: int(r.number("issue_number") + r.number("pull_number"))})
		if r.item == nil || (r.PathValue("pull_number") != "" && !r.item.IsPull) {
			return notFound()
		}
		return next(r)
	}
}
