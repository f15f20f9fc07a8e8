package supervisor

import (
	"errors"
	"os/exec"

	"github.com/dispatch/dispatch/internal/cgroup"
	"github.com/dispatch/dispatch/internal/shim"
)

func startInCgroup(*exec.Cmd, shim.Spec) (pipes, *cgroup.Group, error) {
	return pipes{}, nil, errors.ErrUnsupported
}
