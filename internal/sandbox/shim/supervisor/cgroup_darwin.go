package supervisor

import (
	"errors"
	"os/exec"

	"github.com/dispatch/dispatch/internal/platform/cgroup"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
)

func startInCgroup(*exec.Cmd, shim.Spec) (pipes, *cgroup.Group, error) {
	return pipes{}, nil, errors.ErrUnsupported
}
