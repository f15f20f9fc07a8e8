package runenv

import (
	"context"
	"fmt"
	"net"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/platform/connjoin"
	"github.com/dispatch/dispatch/internal/platform/unixsock"
	"github.com/dispatch/dispatch/internal/sandbox/shim/door"
)

func portSocket(dir string, port int) string { return filepath.Join(dir, fmt.Sprint("port-", port)) }

func servicePorts(env environment.Environment) []int {
	var ports []int
	for _, service := range env.Services {
		if service.Port != 0 {
			ports = append(ports, service.Port)
		}
	}
	return ports
}

// ServePorts serves the host's end of a sandbox's bridges, in socketDir, until ctx ends. A forwarded port leads to the host's loopback.
// If servicesDoor is set, the services' ports lead through that door, into the sandbox that has them.
func (s *Service) ServePorts(ctx context.Context, socketDir string, env environment.Environment, servicesDoor string) error {
	if !s.Host.Sandbox.OwnNetwork() {
		return nil
	}
	serve := func(port int, dial func(context.Context) (net.Conn, error)) error {
		listener, err := unixsock.Listen(portSocket(socketDir, port))
		if err != nil {
			return fmt.Errorf("forward port %d: %w", port, err)
		}
		go connjoin.Serve(ctx, listener, dial)
		return nil
	}

	for _, port := range env.Forward {
		if err := serve(port, func(context.Context) (net.Conn, error) { return door.DialLoopback(port) }); err != nil {
			return err
		}
	}
	if servicesDoor == "" {
		return nil
	}
	for _, port := range servicePorts(env) {
		if err := serve(port, func(ctx context.Context) (net.Conn, error) { return door.Dial(ctx, servicesDoor, port) }); err != nil {
			return err
		}
	}
	return nil
}
