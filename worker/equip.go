package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/dispatch/dispatch/internal/adapter"
	"github.com/dispatch/dispatch/internal/adapter/acp"
	"github.com/dispatch/dispatch/internal/adapter/builtin"
	"github.com/dispatch/dispatch/internal/adapter/claude"
	"github.com/dispatch/dispatch/internal/credential"
	"github.com/dispatch/dispatch/internal/home"
	"github.com/dispatch/dispatch/internal/keyring"
	"github.com/dispatch/dispatch/internal/price"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/runner"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

// equip probes the host once. A host with no sandbox still serves what it has stored, and refuses new runs.
func (d *daemon) equip(ctx context.Context) (_ *runner.Runner, err error) {
	c := runner.Config{Dir: d.dir.Path("runs"), DB: d.db}
	if c.Host, err = d.dir.Keep("host", hostName); err != nil {
		return nil, err
	}
	if c.Shim, err = home.Program("dispatch-shim"); err != nil {
		return nil, err
	}
	harness, err := home.Program("dispatch-agent")
	if err != nil {
		return nil, err
	}
	c.Adapters = map[run.Adapter]adapter.Adapter{run.Builtin: builtin.Adapter{Program: harness}, run.Claude: claude.Adapter{}, run.ACP: acp.Adapter{}}
	if c.Prices, err = loadPrices(d.dir.Path("prices.yaml")); err != nil {
		return nil, err
	}
	secret, err := d.dir.Keep("secret", rand.Text)
	if err != nil {
		return nil, err
	}
	if c.Keys, err = keyring.New(credential.FromEnv(os.Getenv), secret); err != nil {
		return nil, err
	}
	if c.Box, c.NoBox = sandbox.Open(ctx, sandbox.Config{Off: d.Sandbox == "off", DataDir: string(d.dir), Shim: c.Shim}); c.NoBox != nil {
		slog.Error("no run can start", "error", c.NoBox)
	}
	if c.Trees, err = worktree.Open(string(d.dir), cmp.Or(d.Worktree, "auto"), c.Box); err != nil {
		return nil, err
	}
	return runner.New(c), nil
}

func (d *daemon) equipment() []any {
	box := "none"
	if d.runner.NoBox == nil {
		box = d.runner.Box.Name()
	}
	return []any{"sandbox", box, "worktree", d.runner.Trees.Backend()}
}

// hostName tells this data folder from every other, on this machine too.
func hostName() string {
	machine, _ := os.Hostname()
	return strings.ToLower(cmp.Or(machine, "host") + "-" + rand.Text()[:6])
}

func loadPrices(path string) (*price.Table, error) {
	overrides, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	table, err := price.Load(overrides)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return table, nil
}

// listen opens the API's port. Unless told which, it takes the last one again, so that links and cookies stay good.
func listen(dir home.Dir, address string) (net.Listener, error) {
	if address == "" {
		last, _ := os.ReadFile(dir.Path("address"))
		listener, err := listen(dir, cmp.Or(string(last), "127.0.0.1:0"))
		if err != nil {
			listener, err = listen(dir, "127.0.0.1:0")
		}
		if err != nil {
			return nil, err
		}
		return listener, home.Replace(dir.Path("address"), []byte(listener.Addr().String()))
	}
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("cannot listen on %q: DISPATCH_LISTEN must be a loopback HOST:PORT, since the API has no TLS; put a TLS proxy in front of it to serve others", address)
	}
	listener, err := net.Listen("tcp", resolved.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the port of %s is already in use: set DISPATCH_LISTEN to another, or to 127.0.0.1:0 for any free one", address)
	}
	return listener, err
}
