//go:build unix

package supervisor

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim/family"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/monitor"
)

// runLimited is `dispatch-shim limit`. It enforces the limits on a command that has no journal, such as a check or a
// person's shell, and returns the command's exit status.
func runLimited(encodedBounds string, argv []string) (int, error) {
	runtime.GOMAXPROCS(2)
	var bounds sandbox.Bounds
	if err := json.Unmarshal([]byte(encodedBounds), &bounds); err != nil {
		return 0, fmt.Errorf("read the limits: %w", err)
	}
	if err := monitor.Prepare(bounds.Limits); err != nil {
		fmt.Fprintln(os.Stderr, "dispatch-shim:", err)
	}
	if err := family.Protect(); err != nil {
		return 0, fmt.Errorf("protect the monitor: %w", err)
	}
	// A terminal sends these two signals to the command as well, so the shim only has to survive them.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT)
	endings := make(chan os.Signal, 1)
	children := make(chan os.Signal, 1)
	signal.Notify(endings, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(children, syscall.SIGCHLD)

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = family.Marked(os.Environ())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// The command stays in this session, whose terminal it may need.
	cmd.SysProcAttr = family.AgentAttributes()
	cmd.SysProcAttr.Setsid = false
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	monitor.Start(monitor.Config{
		Limits:        bounds.Limits,
		MemoryFolders: bounds.MemoryFolders,
		Agent:         cmd.Process.Pid,
		Hit: func(hit journal.LimitHit) {
			// For a hit that is not fatal, the monitor writes the text to the stderr of the process that it kills.
			if hit.Fatal {
				fmt.Fprintln(os.Stderr, hit.Text)
			}
		},
	})
	for {
		select {
		case ending := <-endings:
			_ = cmd.Process.Signal(ending) // The command may have ended already.
		case <-children:
			if status, _ := family.Reap(cmd.Process.Pid); status != nil {
				return exitOf(*status).Code, nil
			}
		}
	}
}
