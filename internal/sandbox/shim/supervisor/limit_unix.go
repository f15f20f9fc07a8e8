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

// runLimited is `dispatch-shim limit`, for a command that has no journal, such as a check or a human's shell. It
// returns the command's exit status.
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
	// A terminal sends these two to the command as well.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT)
	endings, children := make(chan os.Signal, 1), make(chan os.Signal, 1)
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
		Limits: bounds.Limits, MemoryFolders: bounds.MemoryFolders, Agent: cmd.Process.Pid,
		Hit: func(hit journal.LimitHit) {
			if hit.Fatal { // a tool gets the text on its own stderr
				fmt.Fprintln(os.Stderr, hit.Text)
			}
		},
	})
	for {
		select {
		case ending := <-endings:
			_ = cmd.Process.Signal(ending) // it may have ended
		case <-children:
			if status, _ := family.Reap(cmd.Process.Pid); status != nil {
				return exitOf(*status).Code, nil
			}
		}
	}
}
