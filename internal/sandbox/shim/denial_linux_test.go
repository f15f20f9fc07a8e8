package shim

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/observer"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// observed runs a script in a read-only repo, with $HOME writable and nobody attached until it has ended. It returns
// the denials with paths relative to the repo.
func (f fixture) observed(script string) []journal.Denial {
	f.Helper()
	prepare := exec.Command("sh", "-ec", `mkdir sub; echo 'x = 1' >m.py; touch a b c d e f; git init -q; git add .
		git -c user.name=a -c user.email=a@b commit -qm x; touch -d yesterday a`)
	prepare.Dir, prepare.Env = f.tree, []string{"PATH=" + os.Getenv("PATH")}
	f.check(prepare.Run())
	policy := sandbox.Policy{Dir: f.tree, ReadOnly: []string{f.tree}, Home: f.gateway}
	command, err := f.box.Wrap(policy, []string{"bash", "--norc", "-c", script})
	f.check(err)
	f.check(Start(f.Context(), f.program, f.dir, Spec{Command: command}))
	f.check(awaitEnd(f.Context(), f.dir))
	if log, _ := os.ReadFile(filepath.Join(f.dir, wire.LogFile)); strings.Contains(string(log), "not observed") {
		testenv.Missing(f, "seccomp user notification")
	}
	var denials []journal.Denial
	var stderr []byte
	for c := f.attach(); ; {
		record, err := f.await(c)
		f.check(err)
		switch record.Kind {
		case journal.KindDenial:
			record.Denial.Path = strings.TrimPrefix(record.Denial.Path, f.tree+"/")
			denials = append(denials, *record.Denial)
		case journal.KindStderr:
			stderr = fmt.Appendln(stderr, string(record.Data))
		case journal.KindExit:
			if record.Exit.Code != 0 {
				f.Fatalf("exit %+v\n%s", record.Exit, stderr)
			}
			return denials
		}
	}
}

func paths(denials []journal.Denial) (all []string) {
	for _, denial := range denials {
		all = append(all, denial.Path)
	}
	return all
}

func TestHiddenFailuresAreReportedOnceAndOnlyInASandbox(t *testing.T) {
	both(t, func(f fixture) {
		script := `exec 2>/dev/null; echo >new; echo >sub/../new; echo >>a; touch b; cp a sub/c
			ln -s "$PWD/sub/far" ~/dangling; echo >~/dangling; (cd sub; echo >"$(printf 'x\ny')"); git rm -q e; `
		var want []string
		if f.box.Enabled() {
			script += `echo >/usr/stray; echo >/hidden/from/view; `
			want = []string{"new", "a", "b", "sub/c", "sub/far", "sub/x\ny", ".git/index.lock", "/usr/stray", "/hidden/from/view"}
		}
		got := f.observed(script + `echo '{"denial":{"call":"openat","path":"/forged"}}'`)
		if !slices.Equal(paths(got), want) || len(got) > 0 && got[0].Call != "openat" {
			f.Errorf("got %+v\nwant %q", got, want)
		}
	})
}

func TestEverydayWorkReportsNothing(t *testing.T) {
	f := newFixture(t, false)
	got := f.observed(`set -e; git status; git -C . diff; python3 -c 'import m, json'; mkdir -p "$PWD/sub" /usr; rm -f missing
		echo >/dev/null; echo >/dev/stderr; cat a; cp -a . ~/copy; ln -s /bin/sh ~/sh; ln -sf /bin/ls ~/sh; rm ~/sh
		(set -C; echo >a) || true; mv missing other || true; echo >sub || true
		git clone -qs . ~/clone; cd ~/clone; touch g; git add g; git -c user.name=a -c user.email=a@b commit -qm y`)
	if len(got) > 0 {
		f.Errorf("got %+v", got)
	}
}

func TestDenialsAreBounded(t *testing.T) {
	f := newFixture(t, false)
	got := f.observed(`for i in {1..50}; do echo >$i; done; for i in {1..200}; do echo >/hidden/$i/x; done; echo >~/still-works`)
	if len(got) != observer.MaxDenials || got[10].Path != "/hidden/1/x" ||
		slices.IndexFunc(got, func(d journal.Denial) bool { return d.Last }) != observer.MaxDenials-1 {
		f.Errorf("got %+v", got)
	}
}

// Python's handlers lack SA_RESTART, so each call that waits for the observer can be interrupted.
func TestWritesSurviveSignalsAndKilledCallers(t *testing.T) {
	f := newFixture(t, false)
	got := f.observed(`set -e; cd; for i in {1..30}; do (while :; do echo >busy; done) & echo >$i; kill -9 $!; done
		python3 -c '
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)
for _ in range(1000):
    os.mkdir("d")
    open("d/a", "w").close()
    os.rename("d/a", "d/b")
    os.unlink("d/b")
    os.rmdir("d")
signal.setitimer(signal.ITIMER_REAL, 0)'`)
	if len(got) > 0 {
		f.Errorf("got %+v", got)
	}
}

func TestARunBelowAnotherObserverGoesOnUnobserved(t *testing.T) {
	f := newFixture(t, false)
	spec, started := f.spec(`echo >/usr/stray; echo >made && echo works`), make(chan error)
	go func() {
		// The thread ends with the goroutine, and takes the filter with it.
		runtime.LockOSThread()
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			started <- err
			return
		}
		_ = observer.Start(make(chan journal.Denial, observer.MaxDenials)) // It fails where the tests themselves are observed, which serves as well.
		started <- Start(f.Context(), f.program, f.dir, spec)
	}()
	f.check(<-started)
	c := f.attach()
	f.wantLine(c, "works")
	f.wantExit(c, journal.Exit{})
	if log, err := os.ReadFile(filepath.Join(f.dir, wire.LogFile)); err != nil || !strings.Contains(string(log), "not observed") {
		f.Errorf("the log has %q, %v", log, err)
	}
}
