package githubtest

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// serveGit serves git's smart HTTP protocol. As on GitHub, the password is a token.
func (s *Server) serveGit(w http.ResponseWriter, r *http.Request) {
	repo, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), ".git/")
	repo = strings.ToLower(repo)
	_, token, _ := r.BasicAuth()
	level := "read"
	if rest == "git-receive-pack" || r.URL.Query().Get("service") == "git-receive-pack" {
		level = "write"
	}
	var status int
	s.locked(func() { status = s.check(token, repo, "contents", level) })
	if status != http.StatusOK {
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
		http.Error(w, http.StatusText(status), status)
		return
	}
	// CGI cannot take a chunked request, so the body is read first to learn its length.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.ContentLength = int64(len(body))
	r.TransferEncoding = nil
	r.URL.Path = "/" + repo + ".git/" + rest
	backend := &cgi.Handler{Path: s.git, Args: []string{"http-backend"}, Stderr: io.Discard, Env: []string{
		"GIT_PROJECT_ROOT=" + s.host.Root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=token", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
	}}
	if rest != "git-receive-pack" {
		backend.ServeHTTP(w, r)
		return
	}
	answer := httptest.NewRecorder()
	if err := s.record(r.Context(), Push{Repo: repo, Token: token}, func() { backend.ServeHTTP(answer, r) }); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // A client that has left needs no answer.
}

// record runs one push at a time, and notes which refs it changed.
func (s *Server) record(ctx context.Context, push Push, receive func()) (err error) {
	s.host.Lock()
	defer s.host.Unlock()
	before, err := s.refs(ctx, push.Repo)
	if err != nil {
		return err
	}
	receive()
	if push.Refs, err = s.refs(context.WithoutCancel(ctx), push.Repo); err != nil {
		return err
	}
	for ref, id := range before {
		if now, exists := push.Refs[ref]; !exists {
			push.Refs[ref] = ""
		} else if now == id {
			delete(push.Refs, ref)
		}
	}
	if len(push.Refs) > 0 {
		s.pushes = append(s.pushes, push)
	}
	return s.host.NoticePushes(context.WithoutCancel(ctx))
}

func (s *Server) refs(ctx context.Context, repo string) (map[string]string, error) {
	return git.Isolated(s.Dir(repo)).Refs(ctx)
}
