//go:build linux

package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	temporal "go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/temporal/engine"
)

const modelKey = "sk-bench"

// server is one installation of Dispatch with default settings, together with the model that it calls.
type server struct {
	*lab
	programs, modelURL string
	api                *client.Client
	env                []string
	daemon             *exec.Cmd
}

// says returns a model that answers every task with one step.
func says(step scripted.Step) *scripted.Model {
	return scripted.New(scripted.Script{Scenes: []scripted.Scene{{Steps: []scripted.Step{step}}}})
}

// done is the reply of an agent that has nothing to do.
var done = scripted.Step{Text: "There is nothing to do."}

// serve starts the dispatchd in programs, on a new data folder below dir. settings are variables such as DISPATCH_POOL=0.
func (l *lab) serve(programs, dir string, model http.Handler, settings ...string) *server {
	s := l.install(programs, dir, model, settings...)
	s.start()
	if status := must(client.Get[api.Status](l.ctx, s.api, "status")); status.Sandbox == "" {
		check(fmt.Errorf("this host has no sandbox: see `dispatch doctor`"))
	}
	return s
}

// install is serve without the start of dispatchd.
func (l *lab) install(programs, dir string, model http.Handler, settings ...string) *server {
	provider := httptest.NewServer(model)
	l.onClose(func() {
		provider.CloseClientConnections()
		provider.Close()
	})
	data := must(os.MkdirTemp(dir, "data"))
	s := &server{
		lab: l, programs: programs, modelURL: provider.URL,
		api: &client.Client{Home: home.Dir(data), User: "bench"}, env: append([]string{"DISPATCH_HOME=" + data}, settings...),
	}
	l.onClose(s.stop)
	return s
}

// start starts dispatchd, and returns once it is ready.
func (s *server) start() {
	log := must(os.Create(s.api.Home.Path(client.LogFile)))
	defer log.Close()
	// Neither a cancelled row nor a Ctrl-C may end the server, because stop finds the agents among its descendants.
	daemon := exec.Command(filepath.Join(s.programs, "dispatchd"))
	daemon.Env = slices.Concat(s.command("", "").Env, s.env)
	daemon.Stderr = log
	daemon.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(daemon.Start())
	s.daemon = daemon
	for {
		if _, ready := s.api.Home.Server(); ready {
			return
		}
		s.sleep(2 * time.Millisecond)
		// A process that has exited uses no memory.
		if s.process().megabytes() == 0 {
			check(fmt.Errorf("dispatchd ended: %s", must(os.ReadFile(log.Name()))))
		}
	}
}

// stop ends the server. It kills the agents first, because they would otherwise stay and wait for the next server.
func (s *server) stop() {
	if s.daemon == nil {
		return
	}
	for _, p := range s.process().family() {
		if p.read("comm") == "dispatch-shim\n" {
			_ = syscall.Kill(must(strconv.Atoi(string(p))), syscall.SIGKILL) // It may have ended already.
		}
	}
	daemon := s.daemon
	s.daemon = nil
	check(daemon.Process.Signal(syscall.SIGTERM))
	check(daemon.Wait())
}

func (s *server) process() process { return process(strconv.Itoa(s.daemon.Process.Pid)) }

// dispatch prepares a command of the CLI.
func (s *server) dispatch(dir string, args ...string) *exec.Cmd {
	cmd := s.command(dir, filepath.Join(s.programs, "dispatch"), args...)
	cmd.Env = append(append(cmd.Env, s.env...), "ANTHROPIC_API_KEY="+modelKey, "ANTHROPIC_BASE_URL="+s.modelURL)
	return cmd
}

const task = "Say whether there is anything to do."

// submit starts a run in a new space, through the API.
func (s *server) submit(repo string) (runID string) {
	return s.submitAs(modelKey, run.Request{Repos: []run.Source{{Location: repo, Ref: "HEAD"}}, Prompt: task})
}

// submitAs starts a run whose model calls carry the given key.
func (s *server) submitAs(key string, request run.Request) (runID string) {
	return must(client.Post[run.Log](s.ctx, s.api, "runs", api.Submission{
		Request: request,
		Caller:  api.Caller{Keys: credential.Set{{Provider: run.Anthropic, Key: key, BaseURL: s.modelURL}}},
	})).ID
}

// temporal returns a client of the server's own Temporal.
func (s *server) temporal() temporal.Client {
	exports := map[string]string{}
	for _, pair := range must(client.Get[[]string](s.ctx, s.api, "env")) {
		name, value, _ := strings.Cut(pair, "=")
		exports[name] = value
	}
	e := must(engine.Open(s.ctx, engine.Config{Address: exports["TEMPORAL_ADDRESS"], APIKey: exports["TEMPORAL_API_KEY"], Log: slog.New(slog.DiscardHandler)}))
	s.onClose(func() { check(e.Close()) })
	return e.Client()
}

// await waits for a run and returns its log. The row fails unless the run completes at its first attempt, with its work saved.
func (s *server) await(runID string) run.Log {
	log := must(s.api.Result(s.ctx, runID, func() {}))
	if log.Status != run.Completed || log.ID != runID || log.SaveError != "" {
		check(fmt.Errorf("a run went wrong: %s. %s %s", log.Outcome(), log.Summary, log.SaveError))
	}
	return log
}

// follow calls visit with each event of a run as it arrives, until the run ends.
func (s *server) follow(runID string, visit func(run.Event)) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	check(s.api.Events(ctx, client.Stream{RunID: runID, Follow: true, Away: cancel}, visit))
}

// settle returns once the server has no work left in the background, and all that was written is on the disk.
func (s *server) settle() {
	const window = 250 * time.Millisecond
	const idleCPUSeconds = 0.005
	const idleProcesses = 2 // dispatchd and Temporal
	for idleWindows := 0; idleWindows < 2; {
		before := s.process().cpuSeconds()
		s.sleep(window)
		busy := len(s.process().family()) > idleProcesses || s.process().cpuSeconds()-before > idleCPUSeconds
		if busy {
			idleWindows = 0
		} else {
			idleWindows++
		}
	}
	syscall.Sync()
}

// standIn returns a folder of programs in which dispatch-agent is a shell script that only prints the given lines.
// It lets a row measure the server without the cost of a real agent.
func (l *lab) standIn(lines string) (programs string) {
	programs = must(os.MkdirTemp(l.dir, "bin"))
	// dispatchd looks for its helpers beside its own file.
	output(l.command(programs, "cp", filepath.Join(l.bin, "dispatchd"), "."))
	for _, name := range []string{"dispatch-shim", "dispatch-temporal"} {
		check(os.Symlink(filepath.Join(l.bin, name), filepath.Join(programs, name)))
	}
	// The script speaks just enough of the agent's protocol. The lines are appended to it, and tail prints them.
	const script = `#!/bin/sh
read -r launch; echo '{"ready":{}}'; read -r message
id=${message#*'"id":"'}; echo "{\"taken\":\"${id%%'"'*}\"}"
tail -n +6 "$0"
echo '{"idle":{}}'; while read -r line; do echo '{"idle":{}}'; done; exit
`
	check(os.WriteFile(filepath.Join(programs, "dispatch-agent"), []byte(script+lines), 0o700))
	return programs
}

// textSignal returns the protocol line with which an agent emits one word of text.
func textSignal(word string) string {
	return fmt.Sprintf(`{"event":{"type":"text","text":%q,"reply":"THE2REPLY2OF2THE2STAND2IN2"}}`+"\n", word)
}
