package shim

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// Every trial here is bounded by itself, so a broken limit fails a test and harms nothing.
var smallLimits = run.ResourceLimits{Memory: 96 * run.MiB, Processes: 64}

// asTool defines a shell function that runs a command as agents do, in a group of its own, and prints its output and status.
const asTool = `tool() { setsid -w bash -c "$1" </dev/null 2>&1 | cat; echo "status ${PIPESTATUS[0]}"; }; `

// hold is a command that takes memory and keeps it.
func hold(mib int) string {
	return `perl -e "vec(\$m, ` + strconv.Itoa(mib<<20) + `, 8) = 1; \$| = 1; print qq(holding\n); sleep 100"`
}

// outcome is a whole journal.
type outcome struct {
	stdout    string
	hits      []journal.LimitHit
	resources run.Resources
	exit      journal.Exit
}

func (f fixture) limitedSpec(limits run.ResourceLimits, script string) Spec {
	testenv.Tool(f.T, "perl")
	spec := f.spec(asTool + script)
	spec.Command.Limits, spec.Unobserved = limits, true
	return spec
}

func (f fixture) outcome(c *Conn) (o outcome) {
	f.Helper()
	for {
		record, err := f.await(c)
		f.check(err)
		switch record.Kind {
		case journal.KindStdout:
			o.stdout += string(record.Data) + "\n"
		case journal.KindLimit:
			o.hits = append(o.hits, *record.Limit)
		case journal.KindResources:
			o.resources = *record.Resources
		case journal.KindExit:
			o.exit = *record.Exit
			return o
		}
	}
}

// wantToolKilled checks that the agent survived one hit, and read of it in its tool's output.
func (f fixture) wantToolKilled(o outcome, words string) {
	f.Helper()
	if len(o.hits) != 1 || o.hits[0].Resource != run.ResourceMemory || o.hits[0].Fatal || !strings.Contains(o.hits[0].Text, words) {
		f.Fatalf("got the hits %+v, want one that says %q\n%s", o.hits, words, o.stdout)
	}
	if !strings.Contains(o.stdout, o.hits[0].Text) || !strings.Contains(o.stdout, "status 137") {
		f.Errorf("the tool's output is %q", o.stdout)
	}
	if o.exit != (journal.Exit{}) {
		f.Errorf("the agent ended with %+v", o.exit)
	}
}

func TestTheToolThatTakesTooMuchMemoryIsKilledAlone(t *testing.T) {
	both(t, func(f fixture) {
		o := f.outcome(f.start(f.limitedSpec(smallLimits, `setsid sleep 100 </dev/null & tool '`+hold(150)+`; echo went on'; kill -0 $!`)))
		f.wantToolKilled(o, "memory limit of 96 MiB")
		if strings.Contains(o.stdout, "went on") {
			f.Error("the tool's shell went on to its next command")
		}
		if o.resources.PeakMemoryBytes < int64(smallLimits.Memory) || o.resources.CPUMillis == 0 {
			f.Errorf("got %+v", o.resources)
		}
	})
}

func TestAToolIsToldOverASocketToo(t *testing.T) {
	f := newFixture(t, false)
	f.check(os.WriteFile(filepath.Join(f.tree, "hold"), []byte("exec "+hold(150)), 0o600))
	o := f.outcome(f.start(f.limitedSpec(smallLimits, `exec python3 -c '
import socket, subprocess
ours, theirs = socket.socketpair()
status = subprocess.call(["sh", "hold"], stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
print(ours.recv(4096).decode(), "status", 128 - status)'`)))
	f.wantToolKilled(o, "memory limit")
}

func TestAnAgentThatTakesTooMuchMemoryItselfIsEnded(t *testing.T) {
	both(t, func(f fixture) {
		// The shell stands for a launcher, such as npx.
		o := f.outcome(f.start(f.limitedSpec(smallLimits, hold(150)+"; true")))
		if len(o.hits) != 1 || !o.hits[0].Fatal || o.exit.Signal != "SIGKILL" {
			f.Errorf("got %+v", o)
		}
	})
}

func TestPagesThatProcessesShareCountOnce(t *testing.T) {
	f := newFixture(t, false)
	o := f.outcome(f.start(f.limitedSpec(smallLimits, `tool 'perl -e "vec(\$m, 50 << 20, 8) = 1; fork; fork; sleep 1; wait; wait"'`)))
	if len(o.hits) > 0 || o.stdout != "status 0\n" {
		t.Errorf("got %+v", o)
	}
}

func TestFilesInMemoryCount(t *testing.T) {
	f := newFixture(t, false)
	o := f.outcome(f.start(f.limitedSpec(smallLimits, `echo >/dev/shm/small; echo >in-tree
		tool '{ head -c 150M /dev/zero; sleep 100; } >/dev/shm/big'; while [ -e /dev/shm/big ]; do sleep 0.01; done; ls /dev/shm/small in-tree`)))
	f.wantToolKilled(o, "/dev/shm")
}

func TestAForkBombIsKilled(t *testing.T) {
	// Seven rounds make 128 processes.
	for name, round := range map[string]string{"one group": "fork", "a session each": "fork or POSIX::setsid()"} {
		t.Run(name, func(t *testing.T) {
			both(t, func(f fixture) {
				bomb := `tool 'perl -MPOSIX -e "for (1..7) { ` + round + ` } sleep 100"'`
				o := f.outcome(f.start(f.limitedSpec(smallLimits, bomb)))
				if len(o.hits) == 0 || o.hits[0].Resource != run.ResourceProcesses || !strings.Contains(o.hits[0].Text, "64 processes") {
					f.Fatalf("got %+v", o)
				}
				if o.exit != (journal.Exit{}) {
					f.Errorf("the agent ended with %+v", o.exit)
				}
			})
		})
	}
}

func TestTheKernelPicksARunBeforeTheServer(t *testing.T) {
	both(t, func(f fixture) {
		f.wantLine(f.start(f.spec(`cat /proc/self/oom_score_adj`)), "1000")
	})
}

func TestTheLargestRunPaysWhenTheHostIsOverItsTotal(t *testing.T) {
	host := usage.Host{Dir: t.TempDir(), Total: usage.Amount{Memory: int64(160 * run.MiB), Processes: 1000}}
	start := func(f fixture, mib int) *Conn {
		spec := f.limitedSpec(run.ResourceLimits{}, `tool '`+hold(mib)+`'`)
		spec.Host = host
		c := f.start(spec)
		f.wantLine(c, "holding")
		return c
	}
	large, small := newFixture(t, false), newFixture(t, false)
	largeRun, smallRun := start(large, 120), start(small, 60)
	large.wantToolKilled(large.outcome(largeRun), "together went over their memory limit of 160 MiB")
	small.check(smallRun.Stop(0))
	if o := small.outcome(smallRun); len(o.hits) > 0 {
		t.Errorf("the smaller run got %+v", o.hits)
	}
	if left := usage.Sum(host.Dir); left != (usage.Amount{}) {
		t.Errorf("runs that have ended still count for %+v", left)
	}
}

func TestOutputEndsAtItsLimit(t *testing.T) {
	both(t, func(f fixture) {
		o := f.outcome(f.start(f.limitedSpec(run.ResourceLimits{Output: run.MiB}, `yes | head -c 20M; exec sleep 100`)))
		if len(o.hits) != 1 || o.hits[0].Resource != run.ResourceOutput || !o.hits[0].Fatal || o.exit.Signal == "" {
			f.Errorf("got %+v and %+v", o.hits, o.exit)
		}
		if lines := strings.Count(o.stdout, "\n"); lines != 4096 {
			f.Errorf("the journal has %d lines", lines)
		}
	})
}

func TestARunWhoseCgroupFailsIsStillLimited(t *testing.T) {
	f := newFixture(t, false)
	spec := f.limitedSpec(smallLimits, `tool '`+hold(150)+`'`)
	spec.Cgroup = t.TempDir() // a plain folder, in which the kernel starts no process
	f.wantToolKilled(f.outcome(f.start(spec)), "memory limit")
	if log, err := os.ReadFile(filepath.Join(f.dir, wire.LogFile)); err != nil || !strings.Contains(string(log), "has no cgroup") {
		t.Errorf("the log has %q, %v", log, err)
	}
}

func TestACommandWithNoJournalIsLimited(t *testing.T) {
	both(t, func(f fixture) {
		testenv.Tool(f.T, "perl")
		policy := sandbox.Policy{Dir: f.tree, Writable: []string{f.tree}, Limits: smallLimits}
		for script, status := range map[string]int{hold(150) + "; exit 3": 3, "exec " + hold(150): 137} {
			cmd, err := f.box.Command(f.Context(), policy, "bash", "-c", script)
			f.check(err)
			out, _ := cmd.CombinedOutput()
			if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), "memory limit of 96 MiB") {
				f.Errorf("%s: got %s and %q", script, cmd.ProcessState, out)
			}
		}
	})
}

// Perl's handlers lack SA_RESTART, and it does not try an interrupted open again.
func TestSignalsInterruptNoOpenWithoutTheObserver(t *testing.T) {
	f := newFixture(t, false)
	f.wantLine(f.start(f.limitedSpec(smallLimits, `exec perl -MTime::HiRes=ualarm -e '$SIG{ALRM} = sub {}; ualarm(100, 100); $failed = 0;
		for (1..3000) { open(my $file, ">", "file") or $failed++ } ualarm(0); print "$failed failed\n"'`)), "0 failed")
}
