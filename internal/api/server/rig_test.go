package server

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/intake"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/preview"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/engine"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/internal/worktree"
)

const ownerToken = "owner's token"

// apiRig is the API on a real database. No workflow starts, so its runs stay pending.
type apiRig struct {
	t           *testing.T
	db          *store.Store
	runs        *runs.Service
	automations *automations.Service
	handler     http.Handler
	// bob is a member's token.
	bob string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newAPIRig(t *testing.T, db *store.Store) *apiRig {
	t.Cleanup(func() { _ = db.Close() })
	getenv := func(name string) string { return map[string]string{"ANTHROPIC_API_KEY": "key"}[name] }
	services := control.Connect(&runs.Service{DB: db, Catalog: must(catalog.Load("", nil)), Keys: must(keyring.New(db, getenv, "secret"))})
	rig := &apiRig{t: t, db: db, runs: services.Runs, automations: services.Automations}
	trees := must(worktree.Open(t.TempDir(), "", nil))
	t.Cleanup(func() { _ = trees.Close() })
	host := &local.Host{Dir: home.Dir(t.TempDir())}
	environments := &runenv.Service{Host: host, DB: db, Keys: rig.runs.Keys, Trees: trees}
	manager := spaces.New(spaces.Config{Reserve: disk.NewReserve(string(host.Dir)), Environments: environments, Host: host, DB: db, Runs: rig.runs, Trees: trees})
	rig.handler, _ = New(Config{
		Token: ownerToken, DB: db, Runs: rig.runs, Automations: rig.automations, Hosts: services.Hosts, Recall: &recall.Service{DB: db},
		Keys: rig.runs.Keys, Spaces: manager, Engine: &engine.Engine{},
		Environments: environments, Previews: &preview.Service{Host: host, DB: db, Trees: trees, Environments: environments},
		Intake: &intake.Service{DB: db, Host: host, Runs: rig.runs, Automations: rig.automations, Spaces: manager},
	})
	rig.bob = answer[string](rig, ownerToken, "POST /v1/members", asJSON(api.Member{Name: "bob"}))
	return rig
}

func openSQLite(t *testing.T) *store.Store {
	return must(store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db")))
}

func onBothDatabases(t *testing.T, test func(*testing.T, *apiRig)) {
	t.Run("SQLite", func(t *testing.T) { test(t, newAPIRig(t, openSQLite(t))) })
	t.Run("PostgreSQL", func(t *testing.T) {
		test(t, newAPIRig(t, must(store.OpenPostgres(t.Context(), testenv.Postgres(t).NewDatabase(t)))))
	})
}

func asJSON[T any](value T) string { return string(must(json.Marshal(value))) }

// request makes a request from a line such as "GET /v1/runs".
func (rig *apiRig) request(token, line, body string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	r := httptest.NewRequestWithContext(rig.t.Context(), method, "http://localhost"+path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

func (rig *apiRig) serve(r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	rig.handler.ServeHTTP(response, r)
	return response
}

// expect makes a request, checks its status, and returns the body.
func (rig *apiRig) expect(status int, token, line, body string) string {
	rig.t.Helper()
	response := rig.serve(rig.request(token, line, body))
	if response.Code != status {
		rig.t.Errorf("%s %s gave %d, want %d: %s", line, body, response.Code, status, response.Body)
	}
	return response.Body.String()
}

func answer[T any](rig *apiRig, token, line, body string) (value T) {
	rig.t.Helper()
	if err := json.Unmarshal([]byte(rig.expect(http.StatusOK, token, line, body)), &value); err != nil {
		rig.t.Fatalf("%s: %v", line, err)
	}
	return value
}

// fail ends a run as its workflow would.
func (rig *apiRig) fail(id string) {
	closure := runs.Closure{
		RunID: id, Execution: run.Execution{First: id, Current: id},
		Ending: run.Ending{Spoke: true, Failure: run.Failf(run.BudgetExceeded, "It ran out.")},
	}
	must(rig.runs.Finalize(rig.t.Context(), closure))
}
