package runner

import (
	"cmp"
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

const setupTimeout = 30 * time.Minute

// setup runs a repo's set-up command in the sandbox, with the workspace's network, the tree's own caches and nothing else: no model, no git, no token.
func (h *Runner) setup(ctx context.Context, job worktree.Job) error {
	workspace, err := h.DB.Workspace(ctx, job.Scope)
	if err := cmp.Or(h.NoBox, err); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	f, cache, token := folder(filepath.Join(h.Scratch, rand.Text())), job.Cache, run.NewGatewayToken()
	defer os.RemoveAll(string(f))
	for _, dir := range []string{f.shim(), f.gateway(), cache} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	listener, err := unixsock.Listen(f.socket())
	if err != nil {
		return err
	}
	proxy := egress.New(egress.Config{Token: token, Lists: []team.Network{workspace.Network}, Host: h.Network.Host})
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // if it fails, so does the command, and says why
	defer proxy.Close()
	defer server.Close()

	// A set-up whose server has died is of no use, so its shim soon gives it up.
	spec := shim.Spec{GatewaySocket: f.socket(), Abandon: 5 * time.Second, Unobserved: true}
	h.countInTotal(&spec)
	address, err := h.Box.GatewayAddress()
	if err != nil {
		return err
	}
	env, certificates := h.Network.Sandbox("http://"+address, token, cache)
	if spec.Command, err = h.Box.Wrap(sandbox.Policy{
		Dir: job.Dir, Writable: []string{job.Dir, cache}, ReadOnly: slices.Concat(job.ReadOnly, certificates, []string{f.gateway()}),
		Home: filepath.Join(string(f), "home"), Temp: filepath.Join(string(f), "tmp"), Env: env, Gateway: address,
		Limits: h.Limits.Run,
	}, []string{"bash", "-c", job.Command}); err != nil {
		return err
	}
	if err := shim.Start(ctx, h.Shim, f.shim(), spec); err != nil {
		return err
	}
	output := proc.Tail{Limit: 1000}
	exit, err := outlive(ctx, f.shim(), (*shim.Conn).CloseStdin, &output)
	if err != nil {
		_, failure := outlive(context.WithoutCancel(ctx), f.shim(), kill, &output)
		return errors.Join(fmt.Errorf("the setup command was broken off (it may take %s): %w", setupTimeout, err), failure)
	}
	if exit.Code != 0 {
		return fmt.Errorf("it exited with status %d: %s", exit.Code, run.Readable(exit.SetupError+output.String()))
	}
	return nil
}
