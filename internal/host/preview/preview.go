// Package preview connects people to the ports of a space's sandbox, so that they can look at the app that an agent works on.
//
// While an agent runs in the space, a connection goes through the door of its sandbox. Between runs, the space gets a standby:
// a sandbox with the repo's services and no agent, which lasts until it has been idle for a while, or the next run comes.
package preview

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/platform/keylock"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/door"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// idleTime is how long a standby lasts without a connection.
const idleTime = 10 * time.Minute

// commandService is the name of the service that runs Target.Command.
const commandService = "preview"

// Service serves the previews of one host.
type Service struct {
	Host         *local.Host
	DB           *store.Store
	Trees        *worktree.Manager
	Environments *runenv.Service

	// starting has a lock for each space, which is held while its standby is looked up or started.
	starting keylock.Locks
	// standbys holds a *standby for each space that has one, by the space's id.
	standbys sync.Map
}

// Target says what to preview.
type Target struct {
	// Run is any run of the space.
	Run  run.Run
	Port int
	// Command starts the server, for a standby, if none of the repo's services has the port.
	Command string
	// Keys may hold secrets for a standby's services.
	Keys credential.Set
	// Allowed reports whether the person who asks may use the rights of the run whose sandbox they would reach.
	Allowed func(run.Run) bool
}

// Dial connects to a port of a space's sandbox.
func (s *Service) Dial(ctx context.Context, target Target) (net.Conn, error) {
	if err := run.ValidatePort(target.Port); err != nil {
		return nil, err
	}
	r, err := s.currentRun(ctx, target)
	if err != nil {
		return nil, err
	}
	if r.Closed() {
		return s.dialStandby(ctx, r, target)
	}

	// Where the sandbox shares the host's loopback, any other port would be one of the host's own.
	if !s.Host.Sandbox.OwnNetwork() && !hasPort(r.Services, target.Port) && r.ActingUserID != run.Owner {
		return nil, run.Invalidf("on this host, only a service's port can be previewed: add it to services in .dispatch.yaml")
	}
	conn, err := door.Dial(ctx, shim.DoorPath(s.Host.ShimDir(r.ID)), target.Port)
	if errors.Is(err, door.ErrNoDoor) {
		return nil, run.Invalidf("run %s is just starting or ending: try again in a moment", run.ShortID(r.ID))
	}
	if err != nil {
		return nil, run.Invalidf("%v in the sandbox of run %s: if a service is still starting, `dispatch services %[2]s NAME` shows its log", err, run.ShortID(r.ID))
	}
	return conn, nil
}

// currentRun returns the run that holds the target's space or, if none does, the last one that worked there.
func (s *Service) currentRun(ctx context.Context, target Target) (run.Run, error) {
	r, err := s.DB.FirstInQueue(ctx, target.Run.SpaceID)
	if errors.Is(err, store.ErrNotFound) {
		r, _, err = s.DB.LastProvisioned(ctx, target.Run.SpaceID)
	}
	switch {
	case err != nil:
		return r, fmt.Errorf("find the space's current run: %w", err)
	case r.Host == "":
		return r, run.Invalidf("the space %s has no sandbox yet: try again once a run has started there", target.Run.SpaceName)
	case r.Host != s.Host.Name:
		return r, run.Invalidf("the space %s is on the host %s: %s", r.SpaceName, r.Host, run.AskHost)
	case !target.Allowed(r):
		return r, run.Invalidf("the sandbox of the space %s has somebody else's rights: ask them, or start a run of your own there", r.SpaceName)
	}
	return r, nil
}

func hasPort(services []run.Service, port int) bool {
	return slices.ContainsFunc(services, func(service run.Service) bool { return service.Port == port })
}

func (s *Service) dialStandby(ctx context.Context, last run.Run, target Target) (net.Conn, error) {
	ready, err := s.standbyFor(ctx, last, target)
	if err != nil {
		return nil, err
	}
	conn, err := door.Dial(ctx, ready.door, target.Port)
	if err != nil {
		// The next try starts the services anew.
		ready.stop()
		return nil, run.Invalidf("%v. %s", err, ready.complaints)
	}
	return ready.track(conn), nil
}

// standbyFor returns the space's standby. It starts one if the space has none that serves the target.
func (s *Service) standbyFor(ctx context.Context, last run.Run, target Target) (*standby, error) {
	release, err := s.starting.Take(ctx, last.SpaceID)
	if err != nil {
		return nil, err
	}
	defer release()

	if stored, found := s.standbys.Load(last.SpaceID); found {
		old := stored.(*standby)
		sameCommand := target.Command == "" || target.Command == old.command
		if old.lifetime.Err() == nil && old.runID == last.ID && hasPort(old.services, target.Port) && sameCommand {
			return old, nil
		}
		old.stop()
		<-old.ended
	}

	started, err := s.startStandby(ctx, last, target)
	if err != nil {
		return nil, err
	}
	s.standbys.Store(last.SpaceID, started)
	go func() {
		<-started.ended
		s.standbys.CompareAndDelete(last.SpaceID, started)
	}()
	go s.stopWhenNeeded(started, last.SpaceID)
	return started, nil
}

// stopWhenNeeded ends a standby once its space is deleted, or a run is about to work there.
func (s *Service) stopWhenNeeded(ready *standby, spaceID string) {
	defer ready.stop()
	needed := func() (bool, error) {
		space, err := s.DB.Space(ready.lifetime, spaceID)
		if err != nil {
			return false, err
		}
		_, err = s.DB.FirstInQueue(ready.lifetime, spaceID)
		return space.Deleted || err == nil, nil
	}
	_ = s.DB.Await(ready.lifetime, needed, store.QueueTopic(spaceID)) // Whatever ends the wait ends the standby.
}

// Close ends all standbys.
func (s *Service) Close() {
	for _, stored := range s.standbys.Range {
		stored.(*standby).stop()
		<-stored.(*standby).ended
	}
}
