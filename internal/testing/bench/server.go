//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

const modelKey = "sk-bench"

// server is one installation with default settings, and its model.
type server struct {
	*lab
	programs, modelURL string
	api                *client.Client
	env                []string
	daemon             *exec.Cmd
}

// says is a model that answers every task with one step.
func says(step scripted.Step) *scripted.Model {
	return scripted.New(scripted.Script{Scenes: []scripted.Scene{{Steps: []scripted.Step{step}}}})
}

// done is the reply of an agent that has nothing to do.
var done = scripted.Step{Text: "There is nothing to do."}

// serve starts the dispatchd in programs, on a new data folder below dir.
func (l *lab) serve(programs, dir string, model http.Handler) *server {
	provider := httptest.NewServer(model)
	l.later(func() { provider.CloseClientConnections(); provider.Close() })
	data := must(os.MkdirTemp(dir, "data"))
	s := &server{
		lab: l, programs: programs, modelURL: provider.URL,
		api: &client.Client{Home: home.Dir(data), User: "bench"}, env: []string{"DISPATCH_HOME=" + data},
	}
	l.later(s.stop)
	s.start()
	if status := must(client.Get[api.Status](l.ctx, s.api, "status")); status.Sandbox == "" {
		check(fmt.Errorf("this host has no sandbox: see `dispatch doctor`"))
	}
	return s
}

// start returns once the server is ready.
func (s *server) start() {
	log := must(os.Create(s.api.Home.Path(client.LogFile)))
	defer log.Close()
	// The server outlasts a cancelled row and the terminal's Ctrl-C, so that stop can find its agents.
	daemon := exec.Command(filepath.Join(s.programs, "dispatchd"))
	daemon.Env, daemon.Stderr = slices.Concat(s.command("", "").Env, s.env), log
	daemon.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(daemon.Start())
	s.daemon = daemon
	for _, ready := s.api.Home.Server(); !ready; _, ready = s.api.Home.Server() {
		if s.sleep(2 * time.Millisecond); s.process().megabytes() == 0 {
			check(fmt.Errorf("dispatchd ended: %s", must(os.ReadFile(log.Name()))))
		}
	}
}

// stop also ends the agents, which would wait for the next server.
func (s *server) stop() {
	if s.daemon == nil {
		return
	}
	for _, p := range s.process().family() {
		if p.read("comm") == "dispatch-shim\n" {
			_ = syscall.Kill(must(strconv.Atoi(string(p))), syscall.SIGKILL) // it may have ended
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
	return must(client.Post[run.Log](s.ctx, s.api, "runs", api.Submission{
		Request: run.Request{Repos: []run.Source{{Location: repo, Ref: "HEAD"}}, Prompt: task},
		Caller:  api.Caller{Keys: credential.Set{{Provider: run.Anthropic, Key: modelKey, BaseURL: s.modelURL}}},
	})).ID
}

// await returns the log of a run that has to complete at its first attempt, with its work saved.
func (s *server) await(runID string) run.Log {
	log := must(s.api.Result(s.ctx, runID, func() {}))
	if log.Status != run.Completed || log.ID != runID || log.SaveError != "" {
		check(fmt.Errorf("a run went wrong: %s. %s %s", log.Outcome(), log.Summary, log.SaveError))
	}
	return log
}

// follow visits a run's events as they come, to the last.
func (s *server) follow(runID string, visit func(run.Event)) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	check(s.api.Events(ctx, client.Stream{RunID: runID, Follow: true, Away: cancel}, visit))
}

// settle returns once the server has no work left in the background, and all that was written is on the disk.
func (s *server) settle() {
	const window, idle = 250 * time.Millisecond, 0.005
	for calm := 0; calm < 2; calm++ {
		before := s.process().cpuSeconds()
		s.sleep(window)
		if len(s.process().family()) > 2 || s.process().cpuSeconds()-before > idle { // the second is Temporal
			calm = -1
		}
	}
	syscall.Sync()
}

// standIn returns a folder of programs in which the agent is a script that says these lines and nothing else.
func (l *lab) standIn(lines string) (programs string) {
	programs = must(os.MkdirTemp(l.dir, "bin"))
	// dispatchd looks for its helpers beside its own file.
	output(l.command(programs, "cp", filepath.Join(l.bin, "dispatchd"), "."))
	for _, name := range []string{"dispatch-shim", "dispatch-temporal"} {
		check(os.Symlink(filepath.Join(l.bin, name), filepath.Join(programs, name)))
	}
	const script = `#!/bin/sh
read -r launch; echo '{"ready":{}}'; read -r message
id=${message#*'"id":"'}; echo "{\"taken\":\"${id%%'"'*}\"}"
tail -n +6 "$0"
echo '{"idle":{}}'; while read -r line; do echo '{"idle":{}}'; done; exit
`
	check(os.WriteFile(filepath.Join(programs, "dispatch-agent"), []byte(script+lines), 0o700))
	return programs
}

// textSignal is the line by which an agent says a word.
func textSignal(word string) string {
	return fmt.Sprintf(`{"event":{"type":"text","text":%q,"reply":"THE2REPLY2OF2THE2STAND2IN2"}}`+"\n", word)
}
