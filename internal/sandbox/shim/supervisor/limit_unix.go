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

// runLimited is `dispatch-shim limit`. It sets up the surroundings of a command that has no journal, such as a check or a
// person's shell, enforces its limits, and returns its exit status.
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

	var around surroundings
	var err error
	if around.Surroundings, around.env, err = sandbox.TakeSurroundings(os.Environ()); err != nil {
		return 0, fmt.Errorf("read the surroundings: %w", err)
	}
	if err := around.open(); err != nil {
		return 0, err
	}

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = family.Marked(around.env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// The command stays in this session, whose terminal it may need.
	cmd.SysProcAttr = family.AgentAttributes()
	cmd.SysProcAttr.Setsid = false

	watcher := monitor.Start(monitor.Config{
		Limits:        bounds.Limits,
		MemoryFolders: bounds.MemoryFolders,
		Hit: func(hit journal.LimitHit) {
			// For a hit that is not fatal, the monitor writes the text to the stderr of the process that it kills.
			if hit.Fatal {
				fmt.Fprintln(os.Stderr, hit.Text)
			}
		},
	})
	servicesUp := make(chan struct{})
	go func() {
		around.startServices(func(report journal.ServiceReport) {
			if report.Bad() {
				fmt.Fprintln(os.Stderr, report.Text)
			}
		})
		servicesUp <- struct{}{}
	}()

	pid := 0
	if len(around.Services) > 0 {
		defer func() { family.KillDescendants(pid) }()
	}
	for {
		select {
		case <-servicesUp:
			if err := cmd.Start(); err != nil {
				return 0, err
			}
			pid = cmd.Process.Pid
			watcher.SetAgent(pid)
			watcher.Wake()
		case ending := <-endings:
			if pid == 0 {
				return family.ExitCode(syscall.WaitStatus(syscall.SIGTERM)), nil
			}
			_ = cmd.Process.Signal(ending) // The command may have ended already.
		case <-children:
			if status, _ := family.Reap(pid); status != nil {
				return family.ExitCode(*status), nil
			}
		}
	}
}
