package shim

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

func TestNoProcessOutlivesTheRun(t *testing.T) {
	stop := func(grace time.Duration) func(fixture, *Conn, int) {
		return func(f fixture, c *Conn, _ int) { f.check(errors.Join(c.Stop(time.Hour), c.Stop(grace))) }
	}
	killed := journal.Exit{Code: 137, Signal: "SIGKILL"}
	for name, test := range map[string]struct {
		trap string
		end  func(f fixture, c *Conn, pid int)
		want journal.Exit
	}{
		"success":  {"", func(f fixture, c *Conn, _ int) { f.check(c.CloseStdin()) }, journal.Exit{}},
		"graceful": {"exit 7", stop(time.Hour), journal.Exit{Code: 7}},
		"stubborn": {"", stop(10 * time.Millisecond), killed},
		"killed":   {"", func(f fixture, _ *Conn, pid int) { f.check(syscall.Kill(pid, syscall.SIGKILL)) }, killed},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(f fixture) {
				c := f.start(f.spec(strays + `trap '` + test.trap + `' TERM; echo up; cat <&0 & wait $!`))
				pid := f.next(c, journal.KindStart).PID
				f.wantLine(c, "up")
				test.end(f, c, pid)
				f.wantExit(c, test.want)
				f.wantNoStrays()
			})
		})
	}
}

func TestKilledShimTakesItsAgentAlong(t *testing.T) {
	both(t, func(f fixture) {
		spec := f.spec(strays + `echo up; wait`)
		c := f.start(spec)
		f.wantLine(c, "up")
		f.check(syscall.Kill(f.shimPID(c), syscall.SIGKILL))
		if _, err := f.await(c); !errors.Is(err, ErrLost) {
			f.Fatalf("got %v", err)
		}
		f.wantNoStrays()

		file, err := os.OpenFile(JournalPath(f.dir), os.O_WRONLY|os.O_APPEND, 0)
		f.check(err)
		_, err = file.Write(make([]byte, 4096))
		f.check(errors.Join(err, file.Close()))
		c = f.start(spec)
		f.wantLine(c, "up")
		if _, err := f.await(c); !errors.Is(err, ErrLost) {
			f.Fatalf("after a second Start, got %v", err)
		}
	})
}

func TestRacingAndInterruptedStartsGiveOneAgent(t *testing.T) {
	both(t, func(f fixture) {
		spec := f.spec(`echo once >>launches; echo up; read`)
		// This is what a shim sees when its server dies in the middle of Start.
		half := exec.Command(f.program, "supervise", f.dir)
		half.Stdin, half.ExtraFiles = strings.NewReader(`{"command":`), []*os.File{os.Stdin, os.Stdin}
		if half.Run() == nil || Started(f.dir) {
			f.Fatal("half a spec claimed the folder")
		}
		var racers sync.WaitGroup
		for i := range 16 {
			racers.Go(func() {
				ctx, cancel := context.WithCancel(f.Context())
				defer cancel()
				if i%2 == 0 {
					go cancel()
				}
				if err := Start(ctx, f.program, f.dir, spec); err != nil && i%2 == 1 {
					f.Error(err)
				}
			})
		}
		racers.Wait()
		c := f.attach()
		f.check(c.Send("end", nil, []byte{}))
		f.wantExit(c, journal.Exit{})
		f.wantExit(f.start(spec), journal.Exit{})
		if launches, err := os.ReadFile(f.tree + "/launches"); string(launches) != "once\n" {
			f.Errorf("got %q, %v", launches, err)
		}
	})
}

func TestAttachFencesTheConnBefore(t *testing.T) {
	both(t, func(f fixture) {
		old := f.start(f.spec(`cat`))
		f.check(old.Send("a", nil, []byte("one")))
		c := f.attach()
		if err := old.Stop(0); !errors.Is(err, ErrFenced) {
			f.Errorf("Stop: %v", err)
		}
		if _, _, err := old.Next(); !errors.Is(err, ErrFenced) {
			f.Errorf("Next: %v", err)
		}
		f.check(errors.Join(old.Close(), c.Send("a", nil, []byte("again")), c.Send("b", nil, []byte("two")), c.CloseStdin()))
		f.wantLine(c, "one")
		f.wantLine(c, "two")
		f.wantExit(c, journal.Exit{})
	})
}

func TestAbandonedAgentIsEnded(t *testing.T) {
	both(t, func(f fixture) {
		spec := f.spec(`exec sleep 600`)
		spec.Abandon = time.Millisecond
		f.check(Start(f.Context(), f.program, f.dir, spec))
		f.check(awaitEnd(f.Context(), f.dir))
		f.wantExit(f.attach(), journal.Exit{Code: 143, Signal: "SIGTERM", Abandoned: true})
	})
}

func TestFullDiskLosesNothingAndStopWorks(t *testing.T) {
	both(t, func(f fixture) {
		c := f.start(f.spec(`exec 9>alive; flock 9; mkfifo go done; echo up; read <go; echo held; echo >done; exec sleep 600`))
		end := f.next(c, journal.KindStdout).End
		limit := func(size uint64) {
			f.check(unix.Prlimit(f.shimPID(c), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
		}
		limit(uint64(end) + 10)
		f.check(os.WriteFile(f.tree+"/go", []byte("\n"), 0))
		_, err := os.ReadFile(f.tree + "/done")
		f.check(err)
		if err := c.Send("a", nil, nil); err == nil {
			f.Error("Send reported an input that is not in the journal")
		}
		f.check(c.Stop(time.Hour))
		alive, err := os.Open(f.tree + "/alive")
		f.check(err)
		f.check(errors.Join(awaitLock(f.Context(), &folderLock{alive, syscall.LOCK_EX}, func() bool { return false }), alive.Close()))
		limit(unix.RLIM_INFINITY)
		f.wantLine(c, "held")
		f.wantExit(c, journal.Exit{Code: 143, Signal: "SIGTERM"})
	})
}
