package worktree_test

import (
	"context"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestAuthorize(t *testing.T) {
	f := newFixture(t, t.TempDir(), "copy")
	src := f.source(sample)
	backend := &cgi.Handler{
		Path: testenv.Tool(t, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + filepath.Dir(src), "GIT_HTTP_EXPORT_ALL=1"},
	}
	var redirected atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user, password, _ := r.BasicAuth(); {
		case strings.HasPrefix(r.URL.Path, "/moved"):
			http.Redirect(w, r, "/elsewhere/info/refs?"+r.URL.RawQuery, http.StatusFound)
		case strings.HasPrefix(r.URL.Path, "/elsewhere"):
			redirected.Store(true)
		case user != "x-access-token" || password != "marker-good":
			http.Error(w, "refused "+password, http.StatusForbidden)
		default:
			backend.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	location, released := server.URL+"/linked.git", 0
	provision := func(path, token string) error {
		f.m.Authorize = func(_ context.Context, asked string) (string, string, func(), error) {
			f.equal(asked, location)
			return server.URL + path, token, func() { released++ }, nil
		}
		_, err := f.m.Provision(t.Context(), "s", []run.Source{at(location)})
		return err
	}
	f.invalid(provision("/app", ""), "403")
	f.invalid(provision("/app", "marker-bad"), "refused ***")
	f.equal(provision("/moved", "marker-good") != nil && !redirected.Load(), true)
	f.ok(provision("/app", "marker-good"))
	f.equal(released, 4)
	f.equal(f.provision("s").Trees[0].Location, location)
	f.equal(f.sh(f.data, "cat spaces/s/work/linked/a; grep -rlse marker -e $(printf x-access-token: | base64) . || true"), "one")
}
