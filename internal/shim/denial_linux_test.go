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
	"github.com/dispatch/dispatch/internal/testenv"
)

// observed runs a script in a read-only repo, with $HOME writable and nobody attached until it has ended. It returns
// the denials with paths relative to the repo.
func (f fixture) observed(script string) []Denial {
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
	if log, _ := os.ReadFile(filepath.Join(f.dir, logFile)); strings.Contains(string(log), "not observed") {
		testenv.Missing(f, "seccomp user notification")
	}
	var denials []Denial
	var stderr []byte
	for c := f.attach(); ; {
		record, err := f.await(c)
		f.check(err)
		switch record.Kind {
		case KindDenial:
			record.Denial.Path = strings.TrimPrefix(record.Denial.Path, f.tree+"/")
			denials = append(denials, *record.Denial)
		case KindStderr:
			stderr = fmt.Appendln(stderr, string(record.Data))
		case KindExit:
			if record.Exit.Code != 0 {
				f.Fatalf("exit %+v\n%s", record.Exit, stderr)
			}
			return denials
		}
	}
}

func paths(denials []Denial) (all []string) {
	for _, denial := range denials {
		all = append(all, denial.Path)
	}
	return all
}

func TestHiddenFailuresAreReportedOnceAndOnlyInASandbox(t *testing.T) {
	both(t, func(f fixture) {
		script := `exec 2>/dev/null; echo >new; echo >sub/../new; echo >>a; rm b; mv c sub/c; chmod +x d; mkdir sub/made/
			ln -s a sub/link; mkfifo sub/pipe; ln -s "$PWD/sub/far" ~/dangling; echo >~/dangling; (cd sub; echo >"$(printf 'x\ny')")
			mv ~/dangling sub/moved; git rm -q e; `
		var want []string
		if f.box.Enabled() {
			script += `echo >/usr/stray; echo >/hidden/from/view; `
			want = []string{"new", "a", "b", "c", "d", "sub/made", "sub/link", "sub/pipe", "sub/far", "sub/x\ny", "sub/moved",
				".git/index.lock", "/usr/stray", "/hidden/from/view"}
		}
		got := f.observed(script + `echo '{"denial":{"call":"openat","path":"/forged"}}'`)
		if !slices.Equal(paths(got), want) || len(got) > 0 && got[0].Call != "openat" {
			f.Errorf("got %+v\nwant %q", got, want)
		}
	})
}

func TestEverydayWorkReportsNothing(t *testing.T) {
	both(t, func(f fixture) {
		got := f.observed(`set -e; git status; git -C . diff; python3 -c 'import m, json'; mkdir -p "$PWD/sub" /usr; rm -f missing
			echo >/dev/null; echo >/dev/stderr; cat a; cp -a . ~/copy; ln -s /bin/sh ~/sh; ln -sf /bin/ls ~/sh; rm ~/sh
			(set -C; echo >a) || true; mv missing other || true; echo >sub || true
			git clone -qs . ~/clone; cd ~/clone; touch g; git add g; git -c user.name=a -c user.email=a@b commit -qm y`)
		if len(got) > 0 {
			f.Errorf("got %+v", got)
		}
	})
}

func TestDenialsAreBounded(t *testing.T) {
	both(t, func(f fixture) {
		if !f.box.Enabled() {
			return
		}
		got := f.observed(`for i in {1..50}; do echo >$i; done; for i in {1..200}; do echo >/hidden/$i/x; done; echo >~/still-works`)
		if len(got) != maxDenials || got[maxDenialsInFolder].Path != "/hidden/1/x" ||
			slices.IndexFunc(got, func(d Denial) bool { return d.Last }) != maxDenials-1 {
			f.Errorf("got %+v", got)
		}
	})
}

func TestWritesSurviveSignalsAndKilledCallers(t *testing.T) {
	both(t, func(f fixture) {
		got := f.observed(`set -e; cd; for i in {1..30}; do (while :; do echo >busy; done) & echo >$i; kill -9 $!; done
			python3 -c '
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
for _ in range(1000):
    os.mkdir("d")
    os.rmdir("d")
signal.setitimer(signal.ITIMER_REAL, 0)'`)
		if len(got) > 0 {
			f.Errorf("got %+v", got)
		}
	})
}

func TestARunBelowAnotherObserverGoesOnUnobserved(t *testing.T) {
	both(t, func(f fixture) {
		if !f.box.Enabled() {
			return
		}
		spec, started := f.spec(`echo >/usr/stray; echo >made && echo works`), make(chan error)
		go func() {
			// The thread ends with the goroutine, and takes the filter with it.
			runtime.LockOSThread()
			if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
				started <- err
				return
			}
			_ = observe(make(chan Denial, maxDenials)) // It fails where the tests themselves are observed, which serves as well.
			started <- Start(f.Context(), f.program, f.dir, spec)
		}()
		f.check(<-started)
		c := f.attach()
		f.wantLine(c, "works")
		f.wantExit(c, Exit{})
		if log, err := os.ReadFile(filepath.Join(f.dir, logFile)); err != nil || !strings.Contains(string(log), "not observed") {
			f.Errorf("the log has %q, %v", log, err)
		}
	})
}

func TestExplainNamesTheSetting(t *testing.T) {
	for path, want := range map[string]string{"/s/tree/a": "--mode chat", "/s/tree2/a": "--sandbox off", "/a\x1b[2J": `"/a\x1b[2J"`} {
		if got := (Denial{Call: "openat", Path: path}).Explain([]string{"/s/tree"}); !strings.Contains(got, want) {
			t.Errorf("want %s in %q", want, got)
		}
	}
}
