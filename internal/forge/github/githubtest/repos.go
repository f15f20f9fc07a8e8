package githubtest

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
)

const longAgo = "2020-01-01T00:00:00Z"

// seconds writes a time as GitHub does.
func seconds(t time.Time) string { return t.Format(time.RFC3339) }

// withLinks adds the fields NAME_url that GitHub's description requires, and that no client of ours follows.
func (s *Server) withLinks(reply object, names ...string) object {
	for _, name := range names {
		reply[name+"_url"] = s.URL + "/unused/" + name
	}
	return reply
}

// entity adds the fields that identify everything on GitHub.
func (s *Server) entity(id int64, reply object, links ...string) object {
	maps.Copy(reply, object{"id": id, "node_id": fmt.Sprint("N_", id), "url": s.URL + "/unused"})
	return s.withLinks(reply, links...)
}

// links makes a field _links.
func (s *Server) links(names ...string) object {
	links := object{}
	for _, name := range names {
		links[name] = object{"href": s.URL + "/unused/" + name}
	}
	return links
}

func (s *Server) user(login string) object {
	return s.entity(s.host.AddUser(login).ID, object{"login": login, "type": "User", "site_admin": false, "gravatar_id": ""},
		"avatar", "events", "followers", "following", "gists", "html", "organizations", "received_events", "repos", "starred", "subscriptions")
}

func (s *Server) app(slug string) object {
	return s.entity(1, object{
		"slug": slug, "name": slug, "owner": s.user(PATLogin), "description": nil, "permissions": object{}, "events": []string{}, "created_at": longAgo, "updated_at": longAgo,
	}, "external", "html")
}

// repository leaves out the default branch's true name, which costs a run of git.
func (s *Server) repository(repo *model.Repo) object {
	reply := object{
		"name": repo.Name(), "full_name": repo.Path, "owner": s.user(repo.Owner()), "private": true, "fork": repo.Parent != nil, "html_url": repo.URL(),
		"default_branch": "main", "pushed_at": longAgo, "created_at": longAgo, "updated_at": longAgo,
	}
	for _, name := range strings.Fields("description homepage language license mirror_url") {
		reply[name] = nil
	}
	for _, name := range strings.Fields("forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count network_count subscribers_count") {
		reply[name] = 0
	}
	for _, name := range strings.Fields("has_issues has_projects has_wiki has_pages has_discussions has_downloads archived disabled") {
		reply[name] = name == "has_issues"
	}
	return s.entity(repo.ID, reply, strings.Fields(`archive assignees blobs branches clone collaborators comments commits compare contents contributors
		deployments downloads events forks git git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels languages merges
		milestones notifications pulls releases ssh stargazers statuses subscribers subscription svn tags teams trees`)...)
}

func (s *Server) self(r *request) (int, any) {
	user := s.host.SignIn(r.token)
	if user == nil && s.live(r.token) >= 0 {
		return refuse(http.StatusForbidden, "Resource not accessible by integration")
	}
	if user == nil {
		return refuse(http.StatusUnauthorized, "Bad credentials")
	}
	reply := s.user(user.Login)
	maps.Copy(reply, object{
		"name": nil, "bio": nil, "blog": nil, "company": nil, "email": nil, "hireable": nil, "location": nil,
		"followers": 0, "following": 0, "public_gists": 0, "public_repos": 0, "created_at": longAgo, "updated_at": longAgo,
	})
	return http.StatusOK, reply
}

func roleOf(repo *model.Repo, login string) model.Role {
	if login == PATLogin {
		return model.Admin
	}
	return repo.Roles[login]
}

// describe gives an App no permissions, whatever its token has, as GitHub does.
func (s *Server) describe(r *request) (int, any) {
	role := roleOf(r.repo, r.login)
	reply := s.repository(r.repo)
	reply["default_branch"] = r.repo.DefaultBranch()
	reply["permissions"] = object{"admin": role >= model.Admin, "push": role >= model.Writer, "pull": role >= model.Reader}
	return http.StatusOK, reply
}

func (s *Server) permission(r *request) (int, any) {
	user := s.host.User(r.PathValue("username"))
	if user == nil {
		return refuse(http.StatusNotFound, r.PathValue("username")+" is not a user")
	}
	name := []string{"none", "read", "write", "admin"}[roleOf(r.repo, user.Login)]
	collaborator := s.user(user.Login)
	collaborator["role_name"] = name
	return http.StatusOK, object{"permission": name, "role_name": name, "user": collaborator}
}

func (s *Server) fork(r *request) (int, any) {
	if r.login == AppLogin {
		return refuse(http.StatusForbidden, "Resource not accessible by integration")
	}
	if r.repo.ForkOf(r.login) == nil {
		fork, err := r.repo.Fork(r.Context(), r.login)
		if err != nil {
			return refuse(http.StatusInternalServerError, err.Error())
		}
		s.installed[strings.ToLower(fork.Path)] = false
	}
	reply := s.repository(r.repo.ForkOf(r.login))
	reply["default_branch"] = r.repo.DefaultBranch()
	return http.StatusAccepted, reply
}

func (s *Server) ref(r *request) (int, any) {
	commit := r.repo.Head(strings.TrimPrefix(r.PathValue("ref"), "heads/"))
	if commit == "" {
		return notFound()
	}
	return http.StatusOK, object{"ref": "refs/" + r.PathValue("ref"), "node_id": "R", "url": s.URL, "object": object{"type": "commit", "sha": commit, "url": s.URL}}
}
