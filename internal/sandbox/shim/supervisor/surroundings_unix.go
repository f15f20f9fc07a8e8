//go:build unix

package supervisor

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim/door"
	"github.com/dispatch/dispatch/internal/sandbox/shim/family"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"gopkg.in/natefinch/lumberjack.v2"
)

const (
	// serviceWait is how long a service may take to open its port.
	serviceWait = 2 * time.Minute
	// maxLogMegabytes is the size at which a service's log starts anew. The one before it is kept.
	maxLogMegabytes = 4
	// serviceTailBytes is how much of the end of its output is quoted when a service fails.
	serviceTailBytes = 1000
	// serviceDirVariable names a folder that is a service's own, and is empty at its start.
	serviceDirVariable = "DISPATCH_SERVICE_DIR"
)

// surroundings sets up what a sandbox has beside its command: bridges to the server, the door, and services.
type surroundings struct {
	sandbox.Surroundings
	// env is the environment of the sandbox's command. The services, and the programs that come through the door, get it too.
	env []string
}

// open starts to serve the bridges and the door.
func (s surroundings) open() error {
	for _, b := range s.Bridges {
		if err := openBridge(fmt.Sprint("127.0.0.1:", b.Port), b.Socket); err != nil {
			return fmt.Errorf("forward port %d: %w", b.Port, err)
		}
	}
	if s.DoorFD == 0 {
		return nil
	}
	inherited := os.NewFile(uintptr(s.DoorFD), "door")
	defer inherited.Close()
	listener, err := net.FileListener(inherited)
	if err != nil {
		return fmt.Errorf("take over the door: %w", err)
	}
	go acceptEach(listener, func(conn net.Conn) { go door.Serve(conn, s.command) })
	return nil
}

// command prepares a program. It goes through the shell, which looks the program up on the PATH of its own environment.
func (s surroundings) command(program door.Program) *exec.Cmd {
	argv := slices.Concat(s.Confine, []string{proc.Shell, "-c", `exec "$@"`, "sh"}, program.Argv)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = slices.Concat(s.env, program.Env)
	cmd.Dir = program.Dir
	return cmd
}

// startServices starts the services one after the other, and returns once each is ready or has failed.
// report is also called later, for a service that ends with an error.
func (s surroundings) startServices(report func(journal.ServiceReport)) {
	for _, service := range s.Services {
		tell := func(state journal.ServiceState, format string, args ...any) {
			report(journal.ServiceReport{Name: service.Name, State: state, Text: "The service " + service.Name + " " + fmt.Sprintf(format, args...)})
		}
		tell(journal.ServiceStarting, "is starting.")
		began := time.Now()
		running, err := s.startService(service)
		if err != nil {
			tell(journal.ServiceFailed, "could not be started: %v.", err)
			continue
		}
		if why := running.awaitPort(service.Port); why != "" {
			tell(journal.ServiceFailed, "did not get ready: %s.%s", why, running.lastOutput())
			continue
		}

		if service.Port == 0 {
			tell(journal.ServiceReady, "has started.")
		} else {
			tell(journal.ServiceReady, "is ready on port %d, after %s.", service.Port, time.Since(began).Round(time.Millisecond))
		}
		go func() {
			<-running.failed
			tell(journal.ServiceEnded, "has ended with status %d.%s", running.status, running.lastOutput())
		}()
	}
}

// runningService is a service that has been started.
type runningService struct {
	// failed is closed if the service's command ends with an error, and status is then its exit status.
	// A command that succeeds may have left a daemon behind, so that is no end of the service.
	failed chan struct{}
	status int

	mu   sync.Mutex
	tail proc.Tail
}

func (s surroundings) startService(service run.Service) (*runningService, error) {
	output, outputWrite, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer outputWrite.Close()

	// The folder is made inside the sandbox, where a link in its place can lead nowhere else.
	script := `mkdir -p -m 700 "$` + serviceDirVariable + `" && exec bash -c "$0"`
	cmd := s.command(door.Program{
		Argv: []string{proc.Shell, "-c", script, service.Run},
		Env:  []string{serviceDirVariable + "=" + filepath.Join(sandbox.ServiceData(s.ServiceDir), service.Name)},
		Dir:  service.Dir,
	})
	if service.Port != 0 {
		cmd.Env = append(cmd.Env, fmt.Sprint("PORT=", service.Port))
	}
	cmd.Stdout, cmd.Stderr = outputWrite, outputWrite
	_, exited, err := family.Start(cmd)
	if err != nil {
		return nil, errors.Join(err, output.Close())
	}

	running := &runningService{failed: make(chan struct{}), tail: proc.Tail{Limit: serviceTailBytes}}
	log := &lumberjack.Logger{Filename: filepath.Join(sandbox.ServiceLogs(s.ServiceDir), service.Name+".log"), MaxSize: maxLogMegabytes, MaxBackups: 1}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		splitLines(output, maxStderrLine, masking(mask.New(s.Secrets), func(line []byte, _ int64) { running.record(log, line) }))
	}()
	go func() {
		if running.status = <-exited; running.status == 0 {
			return
		}
		// The last of its output says why it failed. A child of it may hold the pipe open, so the wait is short.
		select {
		case <-drained:
		case <-time.After(100 * time.Millisecond):
		}
		close(running.failed)
	}()
	return running, nil
}

func (r *runningService) record(log io.Writer, line []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A log that cannot be written, as on a full disk, must not hold the service up.
	_, _ = fmt.Fprintf(io.MultiWriter(&r.tail, log), "%s\n", line)
}

// lastOutput returns a sentence that quotes the end of the service's output, or "" if it has printed nothing.
func (r *runningService) lastOutput() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	text := strings.TrimSpace(run.Readable(r.tail.String()))
	if text == "" {
		return ""
	}
	return " Its output ends:\n" + text
}

// awaitPort waits until the port takes connections, and returns "". Otherwise it returns why it gave up.
func (r *runningService) awaitPort(port int) (why string) {
	if port == 0 {
		return ""
	}
	deadline := time.After(serviceWait)
	for pause := time.Millisecond; ; pause = min(pause+time.Millisecond, 50*time.Millisecond) {
		if conn, err := door.DialLoopback(port); err == nil {
			_ = conn.Close()
			return ""
		}
		select {
		case <-r.failed:
			return fmt.Sprintf("it ended with status %d", r.status)
		case <-deadline:
			return fmt.Sprintf("nothing listened on port %d within %s", port, run.Duration(serviceWait))
		case <-time.After(pause):
		}
	}
}
