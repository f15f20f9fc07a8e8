package e2e

import (
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/platform/home"
)

// pair is two hosts of one service. Near is the one that always stays.
type pair struct {
	near, far *world
	upstream  string
}

// host is another server, not yet started, with a data folder of its own and all else the same.
func (w *world) host(name string, env ...string) *world {
	h := w.in(w.t)
	h.dir, h.server = filepath.Join(w.dir, name), nil
	h.home = home.Dir(filepath.Join(h.dir, "data"))
	h.api = &client.Client{Home: h.home, User: "ada"}
	h.write("data/host", name)
	folder := []string{"DISPATCH_HOME=" + string(h.home)}
	h.env, h.serverEnv = slices.Concat(w.env, folder), slices.Concat(w.serverEnv, folder, env)
	w.t.Cleanup(h.end)
	return h
}

func (w *world) hostName() string {
	name, err := os.ReadFile(w.home.Path("host"))
	w.check(err)
	return strings.TrimSpace(string(name))
}

func (p pair) untilFarIs(state string) {
	p.near.t.Helper()
	p.near.eventually("the far host to be "+state, func() bool {
		return slices.ContainsFunc(strings.Split(p.near.dispatch("hosts"), "\n"), func(row string) bool {
			return strings.HasPrefix(strings.Join(strings.Fields(row), " "), "far "+state+" ")
		})
	})
}

// onFar has the spaces that start makes placed on the far host.
func (p pair) onFar(start func() (ids []string)) []string {
	w := p.near
	w.t.Helper()
	w.dispatch("hosts", "drain", w.hostName())
	defer w.dispatch("hosts", "undrain", w.hostName())
	ids := start()
	for _, id := range ids {
		w.eventually("a host", func() bool { l := w.log(id); return l.Host != "" || l.Closed() })
		if l := w.log(id); l.Host != "far" {
			w.t.Fatalf("the run is on the host %q: %s", l.Host, l.Summary)
		}
	}
	return ids
}

// line carries a host's connections to the database. While it is locked, nothing passes and nothing is closed.
type line struct{ sync.RWMutex }

// newLine returns the database's URL through it, which has a transaction that is cut off give up its locks soon.
func newLine(w *world) (*line, string) {
	const variable = "DISPATCH_DATABASE_URL="
	address, err := url.Parse(w.env[slices.IndexFunc(w.env, func(pair string) bool { return strings.HasPrefix(pair, variable) })][len(variable):])
	w.check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	w.t.Cleanup(func() { _ = listener.Close() })
	l := &line{}
	go func(database string) {
		for {
			host, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", database); err == nil {
				go l.carry(far, host)
				go l.carry(host, far)
			}
		}
	}(address.Host)
	address.Host, address.RawQuery = listener.Addr().String(), address.RawQuery+"&idle_in_transaction_session_timeout=8s"
	return l, address.String()
}

func (l *line) carry(to, from net.Conn) {
	_, _ = io.Copy(to, io.TeeReader(from, l)) // the host reports any failure
	_ = to.Close()
}

// Write waits while the line is locked.
func (l *line) Write(data []byte) (int, error) {
	l.RLock()
	defer l.RUnlock()
	return len(data), nil
}
