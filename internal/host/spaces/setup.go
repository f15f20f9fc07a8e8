package spaces

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/platform/unixsock"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/worktree"
)

const (
	setupTimeout = 30 * time.Minute
	// setupOutputBytes is how much of the end of a failed command's output is quoted in its error.
	setupOutputBytes = 1000
	// setupAbandonAfter is how long a setup command outlives its server. Nobody would use its result, so that is short.
	setupAbandonAfter = 5 * time.Second
)

// setupFolder holds the temporary files of one setup command.
type setupFolder string

func (f setupFolder) shim() string    { return filepath.Join(string(f), "shim") }
func (f setupFolder) gateway() string { return filepath.Join(string(f), "gateway") }
func (f setupFolder) socket() string  { return filepath.Join(f.gateway(), "socket") }
func (f setupFolder) home() string    { return filepath.Join(string(f), "home") }
func (f setupFolder) temp() string    { return filepath.Join(string(f), "tmp") }

// runSetup runs a repo's setup command in the sandbox. The command can reach the hosts that the workspace allows, and write
// to its tree and that tree's package caches. It gets no model, no git access and no credentials.
func (m *Manager) runSetup(ctx context.Context, job worktree.Job) error {
	if m.host.SandboxErr != nil {
		return m.host.SandboxErr
	}
	workspace, err := m.db.Workspace(ctx, job.Scope)
	if err != nil {
		return fmt.Errorf("read the workspace's network rules: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()

	folder := setupFolder(filepath.Join(m.host.ScratchDir(), rand.Text()))
	defer os.RemoveAll(string(folder))
	for _, dir := range []string{folder.shim(), folder.gateway(), job.Cache} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("make a folder for the setup command: %w", err)
		}
	}
	token := run.NewGatewayToken()
	stopProxy, err := m.serveSetupProxy(folder.socket(), token, workspace.Network)
	if err != nil {
		return err
	}
	defer stopProxy()
	if err := m.startSetup(ctx, job, folder, token); err != nil {
		return err
	}

	output := proc.Tail{Limit: setupOutputBytes}
	exit, err := shim.Wait(ctx, folder.shim(), &output)
	if err != nil {
		killErr := shim.KillAndWait(context.WithoutCancel(ctx), folder.shim())
		return errors.Join(fmt.Errorf("the setup command was broken off (it may take %s): %w", setupTimeout, err), killErr)
	}
	if exit.Code != 0 {
		return fmt.Errorf("it exited with status %d: %s", exit.Code, run.Readable(exit.SetupError+output.String()))
	}
	return nil
}

// serveSetupProxy serves a setup command's network proxy on a Unix socket, until stop is called.
func (m *Manager) serveSetupProxy(socket, token string, allowed team.Network) (stop func(), err error) {
	listener, err := unixsock.Listen(socket)
	if err != nil {
		return nil, fmt.Errorf("open the setup command's proxy: %w", err)
	}
	proxy := egress.New(egress.Config{Token: token, Lists: []team.Network{allowed}, Host: m.host.Network.Host})
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // If the proxy fails, the command fails too, and its output says why.
	return func() {
		server.Close()
		proxy.Close()
	}, nil
}

// startSetup starts a setup command in the sandbox, under a shim that enforces a run's resource limits on it.
func (m *Manager) startSetup(ctx context.Context, job worktree.Job, folder setupFolder, token string) error {
	address, err := m.host.Sandbox.GatewayAddress()
	if err != nil {
		return fmt.Errorf("choose an address for the setup command's proxy: %w", err)
	}
	env, certificates := m.host.Network.Sandbox("http://"+address, token, job.Cache)
	policy := sandbox.Policy{
		Dir:      job.Dir,
		Writable: []string{job.Dir, job.Cache},
		ReadOnly: slices.Concat(job.ReadOnly, certificates, []string{folder.gateway()}),
		Home:     folder.home(),
		Temp:     folder.temp(),
		Env:      env,
		Gateway:  address,
		Limits:   m.host.Limits.Run,
	}
	command, err := m.host.Sandbox.Wrap(policy, []string{"bash", "-c", job.Command})
	if err != nil {
		return err
	}
	spec := shim.Spec{Command: command, GatewaySocket: folder.socket(), Abandon: setupAbandonAfter, Unobserved: true}
	m.host.ApplyTotalLimits(&spec)
	return shim.Start(ctx, m.host.Shim, folder.shim(), spec)
}
