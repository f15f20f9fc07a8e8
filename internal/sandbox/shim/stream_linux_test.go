package shim

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/platform/unixsock"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

func TestHugeAndBinaryLines(t *testing.T) {
	both(t, func(f fixture) {
		c := f.start(f.spec(`for n in 65000 11000000 70000000; do head -c $n /dev/zero; echo; done; printf 'a\0\377'; exit 1`))
		for _, size := range []int{65000, 11000000, 70000000} {
			if r := f.next(c, journal.KindStdout); len(r.Data) != min(size, 16<<20) || len(r.Data)+int(r.Cut) != size {
				f.Errorf("a line of %d became %d, with %d cut", size, len(r.Data), r.Cut)
			}
		}
		f.wantLine(c, "a\x00\xff")
		f.wantExit(c, journal.Exit{Code: 1})
	})
}

func TestStderrKeepsHeadAndTail(t *testing.T) {
	both(t, func(f fixture) {
		c := f.start(f.spec(`{ echo first; head -c 20000000 /dev/zero | tr '\0' x | fold -w 9999; echo; echo last; } >&2`))
		var all []byte
		for r := f.next(c, journal.KindStderr); r.Kind != journal.KindExit; {
			all = append(all, r.Data...)
			var err error
			r, err = f.await(c)
			f.check(err)
		}
		if len(all) > 9<<20 || !bytes.HasPrefix(all, []byte("first")) || !bytes.HasSuffix(all, []byte("last")) ||
			!bytes.Contains(all, []byte("were dropped")) {
			f.Errorf("kept %d bytes, without the head, the tail or the mark", len(all))
		}
	})
}

func TestLargeInputAgainstLargeOutput(t *testing.T) {
	both(t, func(f fixture) {
		c := f.start(f.spec(`head -c 256000 /dev/zero; echo; wc -c`))
		prompt := bytes.Repeat([]byte("p"), 200000)
		f.check(errors.Join(c.Send("a", []byte("note"), prompt), c.Send("a", nil, prompt), c.Send("b", nil, nil), c.CloseStdin()))
		f.next(c, journal.KindStdout)
		f.wantLine(c, "200001")
		f.wantExit(c, journal.Exit{})
		f.check(errors.Join(c.Send("late", nil, prompt), c.Stop(0)))

		replay := f.attach()
		if a, b := f.next(replay, journal.KindInput), f.next(replay, journal.KindInput); a.Key != "a" || string(a.Data) != "note" || b.Key != "b" {
			f.Errorf("got inputs %+v and %+v", a, b)
		}
		f.wantExit(replay, journal.Exit{})
	})
}

func TestAgentGetsNothingOfTheServerOrShim(t *testing.T) {
	t.Setenv("DATABASE_URL", "marker")
	inheritable, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer os.NewFile(uintptr(inheritable), os.DevNull).Close()
	both(t, func(f fixture) {
		script := `env | grep -c marker; ls /proc/self/fd | xargs`
		if f.box.Enabled() {
			script += `; ls ` + f.dir + ` || echo hidden; readlink /proc/1/fd/3 || echo closed`
		}
		c := f.start(f.spec(script))
		f.wantLine(c, "0")
		f.wantLine(c, "0 1 2 3") // The last is the listing's own.
		if f.box.Enabled() {
			f.wantLine(c, "hidden")
			f.wantLine(c, "closed")
			if err := Start(f.Context(), f.program, f.tree+"/run", f.spec("true")); err == nil {
				f.Error("a journal inside the worktree was accepted")
			}
		}
	})
}

func TestSetupErrors(t *testing.T) {
	both(t, func(f fixture) {
		spec := f.spec("")
		spec.Command.Argv = []string{"no-such-agent"}
		if exit := f.next(f.start(spec), journal.KindExit).Exit; !strings.Contains(exit.SetupError, "no-such-agent") {
			f.Errorf("got %+v", exit)
		}
	})
	both(t, func(f fixture) {
		spec := f.spec("true")
		f.check(os.Remove(f.tree))
		if exit := f.next(f.start(spec), journal.KindExit).Exit; !strings.Contains(exit.SetupError, f.tree) {
			f.Errorf("got %+v", exit)
		}
	})
}

func TestBridgeHoldsConnectionsAndDropsAbandonedOnes(t *testing.T) {
	both(t, func(f fixture) {
		c := f.start(f.spec(`gateway=/dev/tcp/127.0.0.1/$PORT; echo abandoned >$gateway
			for round in 1 2; do exec 5<>$gateway; echo request >&5; echo sent; cat <&5; read; done`))
		for _, round := range []string{"1", "2"} {
			f.wantLine(c, "sent")
			listener, err := unixsock.Listen(f.gateway + "/socket")
			f.check(err)
			for line := ""; line == ""; {
				conn, err := listener.Accept()
				f.check(err)
				if line, _ = bufio.NewReader(conn).ReadString('\n'); line == "request\n" {
					_, err = io.WriteString(conn, "answer "+round+"\n")
				} else if line != "" {
					f.Fatalf("%d bytes of an abandoned request were sent", len(line))
				}
				f.check(errors.Join(err, conn.Close()))
			}
			f.wantLine(c, "answer "+round)
			f.check(errors.Join(listener.Close(), c.Send(round, nil, []byte{})))
		}
		f.wantExit(c, journal.Exit{})
	})
}
