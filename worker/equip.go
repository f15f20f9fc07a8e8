package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/acp"
	"github.com/dispatch/dispatch/internal/agent/adapter/builtin"
	"github.com/dispatch/dispatch/internal/agent/adapter/claude"
	"github.com/dispatch/dispatch/internal/control"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/price"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/runner"
	"github.com/dispatch/dispatch/internal/host/toolenv"
	"github.com/dispatch/dispatch/internal/platform/embedding"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/version"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

// equip probes the host once. A host with no sandbox still serves what it has stored, and refuses new runs.
func (d *daemon) equip(ctx context.Context) (_ *runner.Runner, err error) {
	c := runner.Config{Dir: d.dir.Path("runs"), DB: d.db, Unobserved: !d.ObserveWrites, SaveInterval: time.Duration(d.SaveInterval)}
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
	if c.Keys, err = keyring.New(d.db, os.Getenv, cmp.Or(d.Secret, secret)); err != nil {
		return nil, err
	}
	if c.Box, c.NoBox = sandbox.Open(ctx, sandbox.Config{Off: d.Sandbox == "off", DataDir: string(d.dir), Shim: c.Shim}); c.NoBox != nil {
		slog.Error("no run can start", "error", c.NoBox)
	}
	if c.Trees, err = worktree.Open(string(d.dir), cmp.Or(d.Worktree, "auto"), c.Box); err != nil {
		return nil, err
	}
	c.Trees.PoolSize = d.Pool
	c.Reserve = d.reserve
	services := control.Connect(&runs.Service{DB: d.db, Keys: c.Keys, Host: c.Host, Backoff: time.Duration(d.RecoveryBackoff)})
	c.Runs, c.Automations, c.Hosts = services.Runs, services.Automations, services.Hosts
	c.Recall = &recall.Service{DB: d.db}
	c.Forge, c.OldCaches = &forgeauth.Service{DB: d.db, Keys: c.Keys}, d.dir.Path("caches")
	if err := d.setLimits(&c); err != nil {
		return nil, err
	}
	c.Scratch = d.dir.Path("scratch")
	_ = os.RemoveAll(c.Scratch) // what an earlier server left, and what stays does no harm
	userHome, _ := os.UserHomeDir()
	if c.Network, err = toolenv.Read(os.Getenv, userHome); err != nil {
		return nil, err
	}
	if err := c.Network.ShareDownloads(d.downloadStore(), d.dir.Path("certificates")); err != nil {
		return nil, err
	}
	if d.EmbeddingModel != "" {
		c.Recall.Embedder = &embedding.Client{BaseURL: cmp.Or(d.EmbeddingURL, "https://api.openai.com/v1"), Key: d.EmbeddingKey, Model: d.EmbeddingModel}
	}
	return runner.New(c), nil
}

func (d *daemon) equipment() []any {
	box := "none"
	if d.runner.NoBox == nil {
		box = d.runner.Box.Name()
	}
	return []any{"sandbox", box, "worktree", d.runner.Trees.Backend(), "version", version.String()}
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
	return price.Load(path, overrides)
}
