package worker

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/acp"
	"github.com/dispatch/dispatch/internal/agent/adapter/builtin"
	"github.com/dispatch/dispatch/internal/agent/adapter/claude"
	"github.com/dispatch/dispatch/internal/control"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/forgewatch"
	"github.com/dispatch/dispatch/internal/host/intake"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/models"
	"github.com/dispatch/dispatch/internal/host/preview"
	"github.com/dispatch/dispatch/internal/host/pulls"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/host/runner"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/embedding"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// services are the long-lived parts of a server. Only this package sees them all: each of them is handed just those that it uses.
type services struct {
	host *local.Host
	db   *store.Store

	runs        *runs.Service
	automations *automations.Service
	hosts       *hosts.Service
	recall      *recall.Service
	forge       *forgeauth.Service

	models       *models.Service
	trees        *worktree.Manager
	environments *runenv.Service
	previews     *preview.Service
	spaces       *spaces.Manager
	pulls        *pulls.Service
	watcher      *forgewatch.Watcher
	runner       *runner.Runner
}

// intake returns the service that takes in requests, from the API and from pipelines.
func (s *services) intake() *intake.Service {
	return &intake.Service{DB: s.db, Host: s.host, Runs: s.runs, Automations: s.automations, Spaces: s.spaces, Pulls: s.pulls}
}

// buildServices builds the services from the bottom up. It starts none of their loops.
func buildServices(config Config, host *local.Host, db *store.Store, reserve *disk.Reserve) (*services, error) {
	adapters, err := newAdapters()
	if err != nil {
		return nil, err
	}
	known, err := loadCatalog(host.Dir.Path("prices.yaml"))
	if err != nil {
		return nil, err
	}
	keys, err := openKeyring(config, host.Dir, db)
	if err != nil {
		return nil, err
	}
	trees, err := worktree.Open(string(host.Dir), cmp.Or(config.Worktree, "auto"), host.Sandbox)
	if err != nil {
		return nil, err
	}
	trees.PoolSize = config.Pool
	trees.ParkAfter = time.Duration(config.ParkAfter)

	connected := control.Connect(&runs.Service{
		DB:      db,
		Keys:    keys,
		Catalog: known,
		Host:    host.Name,
		Limits:  host.Limits,
		Backoff: time.Duration(config.RecoveryBackoff),
	})
	connected.Hosts.Shortage = host.Shortage

	s := &services{
		host:        host,
		db:          db,
		runs:        connected.Runs,
		automations: connected.Automations,
		hosts:       connected.Hosts,
		recall:      newRecall(config, db),
		forge:       &forgeauth.Service{DB: db, Keys: keys},
		trees:       trees,
		models:      &models.Service{DB: db, Keys: keys, Runs: connected.Runs, Catalog: known},
	}
	s.environments = &runenv.Service{Host: host, DB: db, Keys: keys, Trees: trees}
	s.previews = &preview.Service{Host: host, DB: db, Trees: trees, Environments: s.environments}
	s.spaces = spaces.New(spaces.Config{
		Environments: s.environments,
		Host:         host,
		DB:           db,
		Runs:         s.runs,
		Forge:        s.forge,
		Trees:        trees,
		Reserve:      reserve,
		SaveInterval: time.Duration(config.SaveInterval),
	})
	s.pulls = &pulls.Service{DB: db, Records: pullrequests.New(s.runs), Runs: s.runs, Hosts: s.hosts, Forge: s.forge, Spaces: s.spaces, Trees: trees}
	s.watcher = forgewatch.New(forgewatch.Config{DB: db, Forge: s.forge, Pulls: s.pulls, Interval: time.Duration(config.ForgePoll), Leads: s.runs.Leads})
	s.runner = runner.New(runner.Config{
		Pulls:         s.pulls,
		Host:          host,
		DB:            db,
		Runs:          s.runs,
		Automations:   s.automations,
		Hosts:         s.hosts,
		Recall:        s.recall,
		Keys:          keys,
		Forge:         s.forge,
		Spaces:        s.spaces,
		Trees:         trees,
		Models:        s.models,
		Environments:  s.environments,
		Adapters:      adapters,
		ObserveWrites: config.ObserveWrites,
	})
	return s, nil
}

// close lets go of the running agents, and then stops the worktree manager's background work.
func (s *services) close() {
	s.previews.Close()
	s.runner.Detach()
	s.trees.Close()
}

func newAdapters() (map[run.Adapter]adapter.Adapter, error) {
	harness, err := home.Program("dispatch-agent")
	if err != nil {
		return nil, err
	}
	return map[run.Adapter]adapter.Adapter{
		run.Builtin: builtin.Adapter{Program: harness},
		run.Claude:  claude.Adapter{},
		run.ACP:     acp.Adapter{},
	}, nil
}

// loadCatalog returns the built-in catalogue, overridden by the file at path if that exists.
func loadCatalog(path string) (*catalog.Catalog, error) {
	overrides, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the prices: %w", err)
	}
	return catalog.Load(path, overrides)
}

// openKeyring opens the stored credentials with the configured secret, or else with the one that is kept in the data folder.
func openKeyring(config Config, dir home.Dir, db *store.Store) (*keyring.Keyring, error) {
	keptSecret, err := dir.Keep("secret", rand.Text)
	if err != nil {
		return nil, fmt.Errorf("read the secret that encrypts credentials: %w", err)
	}
	return keyring.New(db, os.Getenv, cmp.Or(config.Secret, keptSecret))
}

// newRecall returns the search of messages and memories. Without an embedding model, it searches by words alone.
func newRecall(config Config, db *store.Store) *recall.Service {
	service := &recall.Service{DB: db}
	if config.EmbeddingModel != "" {
		service.Embedder = &embedding.Client{
			BaseURL: cmp.Or(config.EmbeddingURL, "https://api.openai.com/v1"),
			Key:     config.EmbeddingKey,
			Model:   config.EmbeddingModel,
		}
	}
	return service
}
