package main

import (
	"encoding/json"
	"io"
	"os/exec"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestExit(t *testing.T) {
	for want, end := range map[int]func(*exec.Cmd, io.Closer) error{
		0:   func(_ *exec.Cmd, stdin io.Closer) error { return stdin.Close() },
		143: func(cmd *exec.Cmd, _ io.Closer) error { return cmd.Process.Signal(syscall.SIGTERM) },
	} {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		cmd := exec.CommandContext(t.Context(), testenv.Program(t, "dispatch-agent"))
		stdin, err := cmd.StdinPipe()
		must(err)
		stdout, err := cmd.StdoutPipe()
		must(err)
		must(cmd.Start())
		must(json.NewEncoder(stdin).Encode(adapter.Launch{Dir: t.TempDir(), Home: t.TempDir(), Model: "openai/any"}))
		var signal adapter.Signal
		must(json.NewDecoder(stdout).Decode(&signal))
		must(end(cmd, stdin))
		if err := cmd.Wait(); signal.Ready == nil || cmd.ProcessState.ExitCode() != want {
			t.Errorf("got %+v and %v, want exit %d", signal, err, want)
		}
	}
}
