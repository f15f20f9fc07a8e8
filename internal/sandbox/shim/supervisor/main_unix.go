//go:build unix

package supervisor

import (
	"fmt"
	"os"
	"runtime"

	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim/family"
)

// The descriptors that the supervisor and the init inherit.
const (
	// lockFD is the lock on the run's folder.
	lockFD = 3
	// parentFD leads to the parent. For the supervisor it is the pipe to shim.Start, and for the init the socket to the
	// supervisor.
	parentFD = 4
	// doorFD is the init's door.
	doorFD = 5
)

// Main is the program dispatch-shim.
func Main(args []string) error {
	// Linux sends the parent-death signal when the thread that started the child ends, so that thread must last.
	runtime.LockOSThread()
	if err := sandbox.SealDescriptors(); err != nil {
		return err
	}
	if err := family.AdoptOrphans(); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	switch {
	case len(args) == 2 && args[0] == "supervise":
		return supervise(args[1], os.NewFile(parentFD, "ready"))
	case len(args) == 1 && args[0] == "init":
		return runInit(os.NewFile(parentFD, "supervisor"))
	case len(args) > 2 && args[0] == "limit":
		status, err := runLimited(args[1], args[2:])
		if err != nil {
			return err
		}
		os.Exit(status)
	}
	return errUsage
}
