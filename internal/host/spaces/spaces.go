// Package spaces manages the files of the spaces on this host. Package worktree does the work on disk, and this package
// keeps that in step with the database and with other hosts.
//
//   - build.go gives a space its worktrees, with the help of sources.go and setup.go. output.go streams what a setup command prints.
//   - save.go stores a run's work when it ends, and retry.go does so again after a full disk.
//   - checkpoint.go stores a live run's work, and a person's edits between runs.
//   - work.go reads saved work back, as a diff or a bundle.
//   - move.go carries saved work between hosts.
//   - takeover.go lets a person work in a space in place of its agent.
//   - powercut.go limits, and reports, what a power cut can damage.
//   - sync.go rebases a space's work on newer commits.
//   - delete.go deletes a space.
//   - requests.go puts these steps together for a user's requests: refresh, delete, take over and hand back.
package spaces

import (
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/keylock"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Config is what a Manager works with.
type Config struct {
	Host         *local.Host
	DB           *store.Store
	Runs         *runs.Service
	Forge        *forgeauth.Service
	Trees        *worktree.Manager
	Environments *runenv.Service
	// Reserve is the disk space that is held back for when the disk is full.
	Reserve *disk.Reserve
	// SaveInterval is how often a live run's work is shared with other hosts. With zero, it is shared only when the run ends.
	SaveInterval time.Duration
}

// Manager manages the spaces of one host. It is safe for concurrent use.
type Manager struct {
	host         *local.Host
	db           *store.Store
	runs         *runs.Service
	forge        *forgeauth.Service
	trees        *worktree.Manager
	environments *runenv.Service
	reserve      *disk.Reserve
	saveInterval time.Duration

	// retryDue is set when a save may have failed on a full disk. It tells RetryFailedSaves to look for such saves.
	retryDue atomic.Bool
	// syncs has a lock for each space id, held from before a sync takes the space until it has released it.
	syncs keylock.Locks
}

// New returns a manager. It also tells config.Trees how to authorize a fetch and how to run a setup command,
// so it must be called before that is first used.
func New(config Config) *Manager {
	m := &Manager{
		host:         config.Host,
		db:           config.DB,
		runs:         config.Runs,
		forge:        config.Forge,
		trees:        config.Trees,
		environments: config.Environments,
		reserve:      config.Reserve,
		saveInterval: config.SaveInterval,
	}
	m.trees.Authorize = m.authorizer(fetcher{})
	m.trees.Setup = m.runSetup
	m.trees.Accepted = m.environments.Accepted
	m.trees.Claimed = metrics.Claimed
	return m
}
