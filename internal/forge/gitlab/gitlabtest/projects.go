package gitlabtest

import (
	"net/http"
	"path"

	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
)

func (s *Server) user(login string) object {
	user := s.Host.AddUser(login)
	return object{"id": user.ID, "username": user.Login, "state": "active"}
}

func (s *Server) self(r *request) (int, any) { return http.StatusOK, s.user(r.login) }

func (s *Server) findUsers(r *request) (int, any) {
	if s.Host.User(r.FormValue("username")) == nil {
		return r.page(nil)
	}
	return r.page([]object{s.user(r.FormValue("username"))})
}

func (s *Server) project(repo *model.Repo) object {
	reply := object{
		"id": repo.ID, "path_with_namespace": repo.Path, "namespace": object{"full_path": path.Dir(repo.Path)},
		"default_branch": repo.DefaultBranch(), "merge_method": "merge", "import_status": "finished",
	}
	if s.copying[repo] {
		reply["default_branch"], reply["import_status"] = nil, "scheduled"
	}
	return reply
}

func (s *Server) getProject(r *request) (int, any) {
	defer delete(s.copying, r.repo)
	return http.StatusOK, s.project(r.repo)
}

func (s *Server) member(r *request) (int, any) {
	user := model.Find(s.Host.Users, func(user *model.User) bool { return user.ID == r.number("user") })
	if user == nil || r.repo.Roles[user.Login] == model.NoAccess {
		return refuse(http.StatusNotFound)
	}
	reply := s.user(user.Login)
	reply["access_level"] = map[model.Role]int{model.Reader: 20, model.Writer: 30, model.Admin: 50}[r.repo.Roles[user.Login]]
	return http.StatusOK, reply
}

func (s *Server) listForks(r *request) (int, any) {
	if fork := r.repo.ForkOf(r.login); fork != nil {
		return r.page([]object{s.project(fork)})
	}
	return r.page(nil)
}

func (s *Server) fork(r *request) (int, any) {
	if r.repo.ForkOf(r.login) != nil {
		return refuse(http.StatusConflict)
	}
	fork, err := r.repo.Fork(r.Context(), r.login)
	if err != nil {
		return refuse(http.StatusInternalServerError)
	}
	s.copying[fork] = true
	return http.StatusCreated, s.project(fork)
}

func (s *Server) branch(r *request) (int, any) {
	commit := r.repo.Head(r.PathValue("branch"))
	if commit == "" {
		return refuse(http.StatusNotFound)
	}
	return http.StatusOK, object{"name": r.PathValue("branch"), "commit": object{"id": commit}}
}

func (s *Server) upload(r *request) (int, any) {
	content, found := r.repo.Uploads[r.PathValue("secret")]
	if !found {
		return refuse(http.StatusNotFound)
	}
	return http.StatusOK, model.Raw(content)
}
