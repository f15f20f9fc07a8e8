// Package hosttest puts one host together from real parts, for the tests of the packages below internal/host: SQLite, git,
// bubblewrap, the shim and the built-in agent. The model is a scripted one, and there is no Temporal: the test calls
// the steps that a run's workflow would.
package hosttest

import (
	"context"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/builtin"
	"github.com/dispatch/dispatch/internal/control"
	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/models"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/host/runner"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/machine"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Rig is one host, with a git repo for its runs to work on. All that it starts ends with the test.
type Rig struct {
	Host   *local.Host
	DB     *store.Store
	Runs   *runs.Service
	Trees  *worktree.Manager
	Spaces *spaces.Manager
	Runner *runner.Runner
	Model  *scripted.Model
	// Repo is a checkout with one commit, which holds the file README.
	Repo string

	t            *testing.T
	runnerConfig runner.Config
	hasSpace     bool
}

// New returns a host whose agents get the given replies from their model, one for each turn.
func New(t *testing.T, replies ...scripted.Step) *Rig {
	t.Helper()
	testenv.Tool(t, "bwrap")
	rig := &Rig{t: t, Model: scripted.New(scripted.Script{Scenes: []scripted.Scene{{Steps: replies}}})}
	provider := httptest.NewServer(rig.Model)
	t.Cleanup(provider.Close)
	rig.makeRepo()
	rig.probeHost()

	var err error
	rig.DB, err = store.OpenSQLite(t.Context(), rig.Host.Dir.Path("dispatch.db"))
	rig.Must(err)
	t.Cleanup(func() { rig.Must(rig.DB.Close()) })
	rig.Trees, err = worktree.Open(string(rig.Host.Dir), worktree.BackendCopy, rig.Host.Sandbox)
	rig.Must(err)
	rig.Trees.PoolSize = 0
	t.Cleanup(func() { rig.Must(rig.Trees.Close()) })

	env := map[string]string{"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": provider.URL}
	keys, err := keyring.New(rig.DB, func(name string) string { return env[name] }, "secret")
	rig.Must(err)
	known, err := catalog.Load("prices.yaml", nil)
	rig.Must(err)
	services := control.Connect(&runs.Service{DB: rig.DB, Keys: keys, Catalog: known, Host: rig.Host.Name, Limits: rig.Host.Limits})
	forge := &forgeauth.Service{DB: rig.DB, Keys: keys}

	rig.Runs = services.Runs
	environments := &runenv.Service{Host: rig.Host, DB: rig.DB, Keys: keys, Trees: rig.Trees}
	rig.Spaces = spaces.New(spaces.Config{
		Environments: environments,
		Host:         rig.Host,
		DB:           rig.DB,
		Runs:         rig.Runs,
		Forge:        forge,
		Trees:        rig.Trees,
		Reserve:      disk.NewReserve(string(rig.Host.Dir)),
	})
	rig.runnerConfig = runner.Config{
		Environments: environments,
		Host:         rig.Host,
		DB:           rig.DB,
		Runs:         rig.Runs,
		Automations:  services.Automations,
		Hosts:        services.Hosts,
		Recall:       &recall.Service{DB: rig.DB},
		Keys:         keys,
		Forge:        forge,
		Spaces:       rig.Spaces,
		Trees:        rig.Trees,
		Models:       &models.Service{DB: rig.DB, Keys: keys, Runs: rig.Runs, Catalog: known},
		Adapters:     map[run.Adapter]adapter.Adapter{run.Builtin: builtin.Adapter{Program: testenv.Program(t, "dispatch-agent")}},
	}
	rig.Runner = runner.New(rig.runnerConfig)
	t.Cleanup(func() {
		rig.Runner.Detach()
		rig.killAgents()
	})
	return rig
}

func (rig *Rig) makeRepo() {
	rig.Repo = filepath.Join(rig.t.TempDir(), "app")
	cmd := exec.CommandContext(rig.t.Context(), "sh", "-ec", `git init -q "$0"; cd "$0"; echo hello > README; git add .; git commit -qm first`, rig.Repo)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Ada", "GIT_AUTHOR_EMAIL=ada@example.test", "GIT_COMMITTER_NAME=Ada", "GIT_COMMITTER_EMAIL=ada@example.test")
	if output, err := cmd.CombinedOutput(); err != nil {
		rig.t.Fatalf("make a repo: %v: %s", err, output)
	}
}

func (rig *Rig) probeHost() {
	dir := testenv.TempDir(rig.t)
	shimProgram := testenv.Program(rig.t, "dispatch-shim")
	box, err := sandbox.Open(rig.t.Context(), sandbox.Config{DataDir: dir, Shim: shimProgram})
	rig.Must(err)
	measured, err := machine.Measure(dir)
	rig.Must(err)
	rig.Host = &local.Host{Name: "here", Dir: home.Dir(dir), Shim: shimProgram, Sandbox: box, Limits: measured.Limits(run.HostLimits{})}
}

// killAgents ends the agents that a test has left running, which would otherwise wait for a next server.
func (rig *Rig) killAgents() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	entries, _ := os.ReadDir(rig.Host.RunsDir()) // The folder is missing if no agent was launched.
	for _, entry := range entries {
		if dir := rig.ShimDir(entry.Name()); shim.Started(dir) {
			rig.Must(shim.KillAndWait(ctx, dir))
		}
	}
}

// Must fails the test if err is not nil.
func (rig *Rig) Must(err error) {
	rig.t.Helper()
	if err != nil {
		rig.t.Fatal(err)
	}
}

// ShimDir returns the folder of a run's shim.
func (rig *Rig) ShimDir(runID string) string {
	return filepath.Join(rig.Host.RunsDir(), runID, "shim")
}

// StartNewRunner replaces a Runner that has been detached, as the start of the next server would.
func (rig *Rig) StartNewRunner() {
	rig.t.Helper()
	rig.Runner = runner.New(rig.runnerConfig)
	rig.Must(rig.Runner.Reattach(rig.t.Context()))
}

// Place accepts a run in the space "work", and places it on the host. The first run makes the space, from the given repos or else from Repo.
func (rig *Rig) Place(repos ...run.Source) run.Run {
	rig.t.Helper()
	ctx := rig.t.Context()
	if len(repos) == 0 && !rig.hasSpace {
		repos = []run.Source{{Location: rig.Repo}}
	}
	rig.hasSpace = true
	// Joining sends a heartbeat, without which the host would not count as being up.
	member := &hosts.Member{Hosts: rig.runnerConfig.Hosts, Capacity: 8, Grace: time.Hour}
	rig.Must(member.Join(ctx))

	request := run.Request{Prompt: "Do the work.", Space: "work", Repos: repos}
	r, err := rig.Runs.Accept(ctx, request, runs.Caller{Name: "ada", UserID: run.Owner, Unattended: true})
	rig.Must(err)
	rig.Must(rig.Runs.ResolveCredential(ctx, r.ID))
	_, err = rig.Runs.Place(ctx, r.ID)
	rig.Must(err)
	return rig.Run(r.ID)
}

// Provision places a run as Place does, and provisions it.
func (rig *Rig) Provision(repos ...run.Source) run.Run {
	rig.t.Helper()
	r := rig.Place(repos...)
	rig.Must(rig.Runner.Provision(rig.t.Context(), r.ID))
	return rig.Run(r.ID)
}

// Finalize closes a run's log. A run whose agent never ran is taken to have succeeded.
func (rig *Rig) Finalize(runID string) run.Run {
	rig.t.Helper()
	closure := runs.Closure{RunID: runID, Ending: run.Ending{Spoke: true}, Execution: run.Execution{First: runID, Current: runID}}
	_, err := rig.Runs.Finalize(rig.t.Context(), closure)
	rig.Must(err)
	return rig.Run(runID)
}

// Run reads a run as it now stands.
func (rig *Rig) Run(runID string) run.Run {
	rig.t.Helper()
	r, err := rig.DB.Run(rig.t.Context(), runID)
	rig.Must(err)
	return r
}

// File returns the path of a file in a run's worktree.
func (rig *Rig) File(r run.Run, name string) string {
	rig.t.Helper()
	folder, built := rig.Trees.Lookup(r.SpaceID)
	if !built {
		rig.t.Fatalf("the space %s has no worktree", r.SpaceName)
	}
	return filepath.Join(folder.Dir, name)
}

// Diff returns a run's work as a patch.
func (rig *Rig) Diff(r run.Run) string {
	rig.t.Helper()
	var patch strings.Builder
	rig.Must(rig.Spaces.Diff(rig.t.Context(), r, run.Owner, worktree.DiffOptions{}, &patch))
	return patch.String()
}

// Eventually waits until a condition holds, and fails the test if it does not within a minute.
func (rig *Rig) Eventually(what string, holds func() bool) {
	rig.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for !holds() {
		if time.Now().After(deadline) {
			rig.t.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
