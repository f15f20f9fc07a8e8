// Package doctor reports on the health of this server: its status, its readiness, the checks of `dispatch doctor`, and its disk usage.
package doctor

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/platform/version"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/engine"
	"github.com/dispatch/dispatch/internal/worktree"
)

// timeout is how long a report waits for the database, Temporal and the forge together.
const timeout = 5 * time.Second

// Doctor examines one server.
type Doctor struct {
	Host   *local.Host
	DB     *store.Store
	Keys   *keyring.Keyring
	Forge  *forgeauth.Service
	Trees  *worktree.Manager
	Engine *engine.Engine
	// Temporal describes the Temporal cluster in use, for people.
	Temporal string
	// Traces says where traces go, or why they do not. It is nil if none were asked for.
	Traces func() (string, error)
}

// Status describes a running server. It has the same fields as the API's type of that name.
type Status struct {
	Version     string
	PID         int
	Host        string
	Home        string
	Database    string
	Temporal    string
	TemporalPID int
	Sandbox     string
	Worktree    string
	OpenRuns    int
}

// Status describes the server. It fails if the database or Temporal does not answer.
func (d *Doctor) Status(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	open, err := d.DB.OpenRuns(ctx)
	if err != nil {
		return Status{}, fmt.Errorf("the database does not answer: %w", err)
	}
	if err := d.Engine.Health(ctx); err != nil {
		return Status{}, fmt.Errorf("the Temporal server does not answer: %w", err)
	}
	status := Status{
		Version:     version.String(),
		PID:         os.Getpid(),
		Host:        d.Host.Name,
		Home:        string(d.Host.Dir),
		Database:    d.DB.Name(),
		Temporal:    d.Temporal,
		TemporalPID: d.Engine.PID(),
		OpenRuns:    len(open),
	}
	if d.Host.SandboxErr == nil {
		status.Sandbox = d.Host.Sandbox.Name()
		status.Worktree = d.Trees.Backend()
	}
	return status, nil
}

// Ready reports whether the server can take a run: the database and Temporal answer, the sandbox works, and the disk has room.
func (d *Doctor) Ready(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return d.DB.Ping(ctx) == nil && d.Engine.Health(ctx) == nil && d.Host.CheckSandbox() == nil && d.Host.CheckDisk() == nil
}
