package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/dispatch/dispatch/internal/platform/cgroup"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
)

// startInCgroup has the kernel start the command in a new cgroup, so that no process of the run is ever outside it.
func startInCgroup(cmd *exec.Cmd, spec shim.Spec) (pipes, *cgroup.Group, error) {
	group, err := cgroup.Create(spec.Cgroup, "shim-"+strconv.Itoa(os.Getpid()), spec.Command.Limits)
	if err != nil {
		return pipes{}, nil, err
	}
	folder, err := os.Open(group.Dir)
	if err != nil {
		return pipes{}, nil, errors.Join(err, group.Remove())
	}
	defer folder.Close()
	cmd.SysProcAttr.UseCgroupFD = true
	cmd.SysProcAttr.CgroupFD = int(folder.Fd())
	stdio, err := startPiped(cmd)
	if err != nil {
		return pipes{}, nil, errors.Join(fmt.Errorf("start a process in %s: %w", group.Dir, err), group.Remove())
	}
	return stdio, &group, nil
}
