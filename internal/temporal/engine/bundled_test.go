package engine

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	_ "modernc.org/sqlite"
)

func crash(t testing.TB, e *Engine) {
	check(t, syscall.Kill(e.bundled.latest().cmd.Process.Pid, syscall.SIGKILL))
	<-e.Restarted()
}

func TestWorkflowsSurviveAKill(t *testing.T) {
	t.Parallel()
	e := open(t, bundled(t))
	exports, pid := e.Exports(), e.PID()
	start(t, e, "before", time.Millisecond)
	crash(t, e)

	check(t, e.Health(t.Context()))
	if e.PID() == pid || !slices.Equal(e.Exports(), exports) {
		t.Errorf("pid %d → %d, exports %v → %v", pid, e.PID(), exports, e.Exports())
	}
	work(t, e)
	finish(t, e, "before")

	ns, err := e.Client().WorkflowService().DescribeNamespace(t.Context(), &workflowservice.DescribeNamespaceRequest{Namespace: "default"})
	check(t, err)
	if got := ns.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration(); got != 30*24*time.Hour {
		t.Errorf("retention is %s", got)
	}
}

func TestAnActivityHearsOfCancellationWithoutHeartbeats(t *testing.T) {
	t.Parallel()
	e := open(t, bundled(t))
	began, cancelled := make(chan struct{}), make(chan error)
	w := worker.New(e.Client(), "test", worker.Options{})
	w.RegisterActivityWithOptions(func(ctx context.Context) error {
		close(began)
		<-ctx.Done()
		cancelled <- ctx.Err()
		return nil
	}, activity.RegisterOptions{Name: "Wait"})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context, _ time.Duration) error {
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute, WaitForCancellation: true})
		return workflow.ExecuteActivity(ctx, "Wait").Get(ctx, nil)
	}, workflow.RegisterOptions{Name: "Echo"})
	check(t, w.Start())
	defer w.Stop()

	start(t, e, "waiting", 0)
	<-began
	check(t, e.Client().CancelWorkflow(t.Context(), "waiting", ""))
	wantError(t, <-cancelled, "canceled")
}

func TestReopeningWithATakenPortAndANewAttribute(t *testing.T) {
	t.Parallel()
	cfg := bundled(t)
	first := open(t, cfg)
	start(t, first, "old", 0)
	check(t, first.Close())
	squatter, err := net.Listen("tcp", outside(first).Address)
	check(t, err)
	defer squatter.Close()

	cfg.SearchAttributes = append(cfg.SearchAttributes, "Space")
	e := open(t, cfg)
	start(t, e, "new", 0)
	work(t, e)
	finish(t, e, "old")
	finish(t, e, "new")
}

func TestAKillDuringTheFirstStartIsHarmless(t *testing.T) {
	t.Parallel()
	cfg := bundled(t)
	for _, stage := range []string{"lock", "temporal.db", "temporal.db-wal", "key", "port"} {
		cmd := exec.Command(cfg.Program, cfg.Dir)
		_, err := cmd.StdinPipe()
		check(t, err)
		check(t, cmd.Start())
		eventually(t, stage, func() bool {
			_, err := os.Stat(filepath.Join(cfg.Dir, stage))
			return err == nil
		})
		check(t, cmd.Process.Kill())
		wantError(t, cmd.Wait(), "killed")
	}
	e := open(t, cfg)
	work(t, e)
	start(t, e, "after", 0)
	finish(t, e, "after")
}

func TestASuccessorWaitsUntilThePredecessorLosesItsParent(t *testing.T) {
	t.Parallel()
	cfg := bundled(t)
	predecessor := exec.Command(cfg.Program, cfg.Dir, "Agent")
	parent, err := predecessor.StdinPipe()
	check(t, err)
	stdout, err := predecessor.StdoutPipe()
	check(t, err)
	check(t, predecessor.Start())
	var line string
	_, err = fmt.Fscanln(stdout, &line)
	check(t, err)

	var e *Engine
	opened := make(chan error)
	go func() {
		var err error
		e, err = Open(context.Background(), cfg)
		opened <- err
	}()
	eventually(t, "the successor to wait", func() bool {
		log, _ := os.ReadFile(filepath.Join(cfg.Dir, "temporal.log"))
		return strings.Contains(string(log), "waiting for another server")
	})
	check(t, parent.Close())
	check(t, predecessor.Wait())
	check(t, <-opened)
	defer e.Close()
	if now := outside(e); !strings.Contains(line, now.Address) || !strings.Contains(line, now.APIKey) {
		t.Errorf("the address or key changed from %s to %v", line, e.Exports())
	}
}

func TestOlderDataIsMigratedAndNewerDataRefused(t *testing.T) {
	t.Parallel()
	cfg := bundled(t)
	e := open(t, cfg)
	start(t, e, "old", 0)
	check(t, e.Close())
	alter := func(statements string) {
		db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: filepath.Join(cfg.Dir, "temporal.db")}).String())
		check(t, err)
		defer db.Close()
		_, err = db.Exec(statements)
		check(t, err)
	}

	alter(`UPDATE dispatch_schema SET version = '0.99' WHERE store = 'temporal'`)
	_, err := Open(t.Context(), cfg)
	wantError(t, err, "a newer Dispatch wrote it")

	alter(`UPDATE dispatch_schema SET version = '0.10' WHERE store = 'temporal'; DROP TABLE current_chasm_executions`)
	e = open(t, cfg)
	work(t, e)
	finish(t, e, "old")
	alter(`SELECT * FROM current_chasm_executions`)
}

func TestTheLogIsBounded(t *testing.T) {
	dir := t.TempDir()
	log := newLogFile(filepath.Join(dir, "temporal.log"), 1)
	defer log.close()
	for _, text := range []string{strings.Repeat("x", 1<<20), "newest"} {
		_, err := fmt.Fprint(log, text)
		check(t, err)
	}
	if got, err := os.ReadFile(log.path); string(got) != "newest" {
		t.Errorf("the log holds %d bytes, want only the newest line: %v", len(got), err)
	}
	if older, _ := filepath.Glob(filepath.Join(dir, "temporal-*.log")); len(older) != 1 {
		t.Errorf("the older logs are %v, want one", older)
	}
}

func BenchmarkFirstStart(b *testing.B) {
	cfg := bundled(b)
	for b.Loop() {
		cfg.Dir = b.TempDir()
		e := open(b, cfg)
		start(b, e, "first", 0)
		check(b, e.Close())
	}
}

func BenchmarkKillToFinishedWorkflow(b *testing.B) {
	e := open(b, bundled(b))
	work(b, e)
	for b.Loop() {
		crash(b, e)
		start(b, e, "next", 0)
		finish(b, e, "next")
	}
}

func BenchmarkWorkflow(b *testing.B) {
	e := open(b, bundled(b))
	work(b, e)
	for b.Loop() {
		start(b, e, "next", 0)
		finish(b, e, "next")
	}
}

func TestAStartThatTimesOutIsTriedAgain(t *testing.T) {
	t.Parallel()
	cfg, wrapper := bundled(t), filepath.Join(t.TempDir(), "stalls-once")
	script := `#!/bin/sh
[ -e "$0.tried" ] && exec '` + cfg.Program + `' "$@"
: > "$0.tried"
echo '{"error":"failed to start service worker: context deadline exceeded"}'
`
	check(t, os.WriteFile(wrapper, []byte(script), 0o755))
	cfg.Program = wrapper
	check(t, open(t, cfg).Health(t.Context()))
}
