// Package runner carries out runs on this host. A run's workflow calls three steps in order, and each can be repeated:
//
//   - Provision (provision.go) gets the run's space ready.
//   - Launch (launch.go) starts the agent, and waits for it to exit.
//   - Close (close.go) ends what is left of the run, and saves its work.
//
// Each agent is supervised by one goroutine, its attachment (attachment.go). That writes the agent's brief (brief.go, prompt.go),
// opens its gateway (gateway.go, mcp.go), starts its process (spawn.go), and hands it to package driver.
// Agents outlive the server, and reattach.go picks them up again after a restart.
package runner

import (
	"context"
	"sync"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/models"
	"github.com/dispatch/dispatch/internal/host/pulls"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Config is what a Runner works with.
type Config struct {
	Host         *local.Host
	DB           *store.Store
	Runs         *runs.Service
	Automations  *automations.Service
	Hosts        *hosts.Service
	Recall       *recall.Service
	Keys         *keyring.Keyring
	Forge        *forgeauth.Service
	Pulls        *pulls.Service
	Spaces       *spaces.Manager
	Trees        *worktree.Manager
	Models       *models.Service
	Environments *runenv.Service
	Adapters     map[run.Adapter]adapter.Adapter
	// ObserveWrites has the writes that the sandbox denies reported as events of the run.
	ObserveWrites bool
}

// Runner carries out the runs of one host. It is safe for concurrent use.
type Runner struct {
	host          *local.Host
	db            *store.Store
	runs          *runs.Service
	automations   *automations.Service
	hosts         *hosts.Service
	recall        *recall.Service
	keys          *keyring.Keyring
	forge         *forgeauth.Service
	pulls         *pulls.Service
	spaces        *spaces.Manager
	trees         *worktree.Manager
	models        *models.Service
	environments  *runenv.Service
	adapters      map[run.Adapter]adapter.Adapter
	observeWrites bool

	// lifetime is the context of all the runner's goroutines, and tasks counts them. Detach ends it by calling cancel.
	lifetime context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup

	// mu guards attachments, which has an entry for each run that is being supervised, by its id.
	mu          sync.Mutex
	attachments map[string]*attachment
}

// New returns a runner that supervises no agent yet. Call Reattach to pick up those of an earlier server, and Detach to stop.
func New(config Config) *Runner {
	lifetime, cancel := context.WithCancel(context.Background())
	return &Runner{
		host:          config.Host,
		db:            config.DB,
		runs:          config.Runs,
		automations:   config.Automations,
		hosts:         config.Hosts,
		recall:        config.Recall,
		keys:          config.Keys,
		forge:         config.Forge,
		pulls:         config.Pulls,
		spaces:        config.Spaces,
		trees:         config.Trees,
		models:        config.Models,
		environments:  config.Environments,
		adapters:      config.Adapters,
		observeWrites: config.ObserveWrites,
		lifetime:      lifetime,
		cancel:        cancel,
		attachments:   map[string]*attachment{},
	}
}
