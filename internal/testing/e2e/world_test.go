package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/testing/otlptest"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// providerKey is the only key that the scripted model accepts.
const providerKey = "sk-test-marker-4f1c9a7e0b2d6358"

// patience bounds every wait. It is there to turn a hang into a failure, and is no measure of speed.
const patience = 3 * time.Minute

// setup says what a world is made of.
type setup struct {
	// script is the model's, in YAML.
	script   string
	postgres bool
	// provider is the one that the caller has a key for: Anthropic unless set.
	provider run.Provider
	// serverKey gives the key to the server, as runs that come through Temporal need, and not to the caller.
	serverKey bool
	serverEnv []string
	// collector, if set, gets the server's traces.
	collector *otlptest.Collector
	// race runs a dispatchd that was built with the race detector.
	race bool
	// unstarted leaves the start of the server to the test.
	unstarted bool
}

// world is one installation, with its own data folder, user home, sample repo and model.
type world struct {
	setup
	t         *testing.T
	dir, repo string
	home      home.Dir
	model     *scripted.Model
	modelURL  string
	database  *testenv.PostgresServer
	api       *client.Client
	// env is the CLI's.
	env    []string
	server *exec.Cmd
	exited chan struct{}
}

func newWorld(t *testing.T, s setup) *world {
	t.Helper()
	testenv.Tool(t, "bwrap")
	for _, name := range []string{"dispatch", "dispatchd", "dispatch-shim", "dispatch-agent", "dispatch-temporal"} {
		testenv.Program(t, name)
	}
	w := &world{setup: s, t: t, dir: testenv.TempDir(t)}
	w.home = home.Dir(filepath.Join(w.dir, "user", "data"))
	w.api = &client.Client{Home: w.home, User: "ada"}
	w.provider = cmp.Or(w.provider, run.Anthropic)

	script, err := scripted.Parse([]byte(cmp.Or(s.script, "scenes: []")))
	w.check(err)
	script.Key = providerKey
	w.model = scripted.New(script)
	model := httptest.NewServer(w.model)
	t.Cleanup(func() { model.CloseClientConnections(); model.Close() })
	w.modelURL = model.URL

	w.write("user/.gitconfig", "[user]\nname = Ada Lovelace\nemail = ada@example.com\n[init]\ndefaultBranch = trunk\n")
	w.env = []string{
		"PATH=" + filepath.Join(testenv.Root(), "bin") + ":" + os.Getenv("PATH"), "HOME=" + filepath.Join(w.dir, "user"), "USER=ada",
		"DISPATCH_HOME=" + string(w.home), "DISPATCH_RECOVERY_BACKOFF=10ms",
	}
	if s.postgres {
		w.database = testenv.Postgres(t)
		w.env = append(w.env, "DISPATCH_DATABASE_URL="+w.database.NewDatabase(t))
	}
	w.serverEnv = append(w.env[:len(w.env):len(w.env)], w.serverEnv...)
	if s.collector != nil {
		w.serverEnv = append(w.serverEnv, tracingEnv(s.collector)...)
	}
	if s.serverKey {
		w.serverEnv = append(w.serverEnv, w.keyEnv(w.provider)...)
	} else {
		w.env = append(w.env, w.keyEnv(w.provider)...)
	}
	w.repo = w.newRepo("app", map[string]string{"README.md": "hello\n"})
	t.Cleanup(w.end)
	if !s.unstarted {
		w.start()
	}
	return w
}

func (w *world) keyEnv(provider run.Provider) []string {
	switch provider {
	case run.OpenAI:
		return []string{"OPENAI_API_KEY=" + providerKey, "OPENAI_BASE_URL=" + w.modelURL + "/v1"}
	case run.Gemini:
		return []string{"GEMINI_API_KEY=" + providerKey, "GOOGLE_GEMINI_BASE_URL=" + w.modelURL}
	}
	return []string{"ANTHROPIC_API_KEY=" + providerKey, "ANTHROPIC_BASE_URL=" + w.modelURL}
}

// in returns the same world for a subtest, so that failures are the subtest's. It must not start or end the server.
func (w *world) in(t *testing.T) *world {
	sub := *w
	sub.t = t
	return &sub
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	w.t.Cleanup(cancel)
	return ctx
}

// eventually waits until done reports true.
func (w *world) eventually(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// write makes a file below the world's folder, and returns its path.
func (w *world) write(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	w.check(os.MkdirAll(filepath.Dir(path), 0o755))
	w.check(os.WriteFile(path, []byte(content), 0o755))
	return path
}

// start runs dispatchd, and returns once it is ready.
func (w *world) start() {
	w.t.Helper()
	program := testenv.Program(w.t, "dispatchd")
	if w.race {
		program = testenv.RaceProgram(w.t, "dispatchd")
	}
	log, err := os.OpenFile(filepath.Join(w.dir, "server.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	w.check(err)
	defer log.Close()
	server, exited := exec.Command(program), make(chan struct{})
	server.Env, server.Stdout, server.Stderr = w.serverEnv, log, log
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // for a test binary that times out
	w.check(server.Start())
	w.server, w.exited = server, exited
	go func() { _ = server.Wait(); close(exited) }()
	w.eventually("the server", func() bool {
		select {
		case <-exited:
			w.t.Fatalf("the server exited:\n%s", w.serverLog())
		default:
		}
		announced, ready := w.home.Server()
		return ready && announced.PID == server.Process.Pid
	})
}

// signal ends the server: SIGKILL is a crash, and SIGTERM a graceful stop.
func (w *world) signal(signal syscall.Signal) {
	_ = w.server.Process.Signal(signal) // it may have exited already
	<-w.exited
}

func (w *world) serverLog() string {
	started, _ := os.ReadFile(filepath.Join(w.dir, "server.log"))
	detached, _ := os.ReadFile(w.home.Path(client.LogFile))
	return string(started) + string(detached)
}

// end leaves no process behind, whatever state the test was in.
func (w *world) end() {
	if w.server != nil {
		w.signal(syscall.SIGTERM)
	}
	if w.home.Held() {
		_, _ = w.api.Down(w.context())
	}
	w.killAgents()
	if log := w.serverLog(); w.t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
		w.t.Errorf("the server's log:\n%s", run.Clip(log, 20_000))
	}
}

// outcome is what a program printed, and its exit status.
type outcome struct {
	stdout, stderr string
	status         int
}

// command prepares a program to run in the sample repo, with the CLI's environment.
func (w *world) command(program string, args ...string) *exec.Cmd {
	if strings.HasPrefix(program, "dispatch") {
		program = testenv.Program(w.t, program)
	}
	cmd := exec.CommandContext(w.context(), program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.repo, w.env, time.Second
	return cmd
}

// launch starts a command. The function that it returns waits for the end.
func (w *world) launch(cmd *exec.Cmd) func() outcome {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	w.check(cmd.Start())
	return func() outcome {
		w.t.Helper()
		err := cmd.Wait()
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			w.check(err)
		}
		return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

// try runs the CLI, whatever comes of it.
func (w *world) try(args ...string) outcome {
	w.t.Helper()
	return w.launch(w.command("dispatch", args...))()
}

// must runs a command that has to succeed, and returns its trimmed stdout.
func (w *world) must(cmd *exec.Cmd) string {
	w.t.Helper()
	o := w.launch(cmd)()
	if o.status != 0 {
		w.t.Fatalf("%q exited with %d:\n%s%s", cmd.Args, o.status, o.stdout, o.stderr)
	}
	return strings.TrimSpace(o.stdout)
}

func (w *world) dispatch(args ...string) string {
	w.t.Helper()
	return w.must(w.command("dispatch", args...))
}
