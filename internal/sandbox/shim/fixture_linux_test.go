package shim

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// strays starts a background child and a setsid child that holds stdout and ignores SIGTERM. Every process inherits
// a lock, which is free only when all are gone.
const strays = `exec 9>alive; flock 9; sleep 600 & mkfifo up; setsid sh -c 'trap "" TERM; echo >up; exec sleep 600' & read <up; `

type fixture struct {
	*testing.T
	program, dir, tree, gateway string
	box                         *sandbox.Sandbox
}

func newFixture(t *testing.T, off bool) fixture {
	testenv.Tool(t, "bwrap")
	data := t.TempDir()
	f := fixture{T: t, program: testenv.Program(t, "dispatch-shim"), dir: data + "/run", tree: data + "/tree", gateway: data + "/gateway"}
	var err error
	f.box, err = sandbox.Open(t.Context(), sandbox.Config{Off: off, DataDir: data, Shim: f.program})
	f.check(errors.Join(err, os.Mkdir(f.tree, 0o700), os.Mkdir(f.gateway, 0o700)))
	t.Cleanup(func() {
		if c, err := Attach(f.dir); err == nil {
			f.check(errors.Join(c.Stop(0), c.Close()))
		}
	})
	return f
}

// both runs a test with the sandbox on and off.
func both(t *testing.T, test func(f fixture)) {
	for name, off := range map[string]bool{"bubblewrap": false, "off": true} {
		t.Run(name, func(t *testing.T) { test(newFixture(t, off)) })
	}
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) spec(script string) Spec {
	address, err := f.box.GatewayAddress()
	f.check(err)
	_, port, err := net.SplitHostPort(address)
	f.check(err)
	policy := sandbox.Policy{Dir: f.tree, Writable: []string{f.tree}, ReadOnly: []string{f.gateway}, Env: []string{"PORT=" + port}, Gateway: address}
	command, err := f.box.Wrap(policy, []string{"bash", "--norc", "-c", script})
	f.check(err)
	return Spec{Command: command, GatewaySocket: f.gateway + "/socket"}
}

func (f fixture) start(spec Spec) *Conn {
	f.Helper()
	f.check(Start(f.Context(), f.program, f.dir, spec))
	return f.attach()
}

func (f fixture) attach() *Conn {
	f.Helper()
	c, err := Attach(f.dir)
	f.check(err)
	f.Cleanup(func() { _ = c.Close() })
	return c
}

func (f fixture) await(c *Conn) (journal.Record, error) {
	f.Helper()
	for {
		if record, ok, err := c.Next(); ok || err != nil {
			return record, err
		}
		select {
		case <-c.Wake():
		case <-time.After(2 * time.Minute):
			f.Fatal("no record came")
		}
	}
}

// next skips to a record of the kind.
func (f fixture) next(c *Conn, kind journal.Kind) journal.Record {
	f.Helper()
	for {
		record, err := f.await(c)
		f.check(err)
		if record.Kind == kind {
			return record
		}
		if record.Kind == journal.KindExit {
			f.Fatalf("early exit: %+v", record.Exit)
		}
	}
}

func (f fixture) wantLine(c *Conn, want string) {
	f.Helper()
	if got := f.next(c, journal.KindStdout).Data; string(got) != want {
		f.Fatalf("got line %.200q, want %q", got, want)
	}
}

func (f fixture) wantExit(c *Conn, want journal.Exit) {
	f.Helper()
	if got := *f.next(c, journal.KindExit).Exit; got != want {
		f.Fatalf("got exit %+v, want %+v", got, want)
	}
}

func (f fixture) wantNoStrays() {
	f.Helper()
	file, err := os.Open(filepath.Join(f.tree, "alive"))
	f.check(err)
	defer file.Close()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Fatalf("a process of the run is left: %v", err)
	}
}

func (f fixture) shimPID(c *Conn) int {
	raw, err := c.socket.(*net.UnixConn).SyscallConn()
	f.check(err)
	var peer *syscall.Ucred
	f.check(raw.Control(func(fd uintptr) {
		peer, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	}))
	f.check(err)
	return int(peer.Pid)
}
