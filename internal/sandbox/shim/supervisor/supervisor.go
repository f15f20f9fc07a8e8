// Package supervisor is the program dispatch-shim. A run has these processes:
//
//	dispatch-shim supervise    outside the sandbox; journals the output, and takes the server's commands
//	  dispatch-shim init       inside the sandbox, if there is one; reaps processes, and enforces limits
//	    the agent, and its tools
//	    the services, and what the server starts through the door
//
// The supervisor and the init each kill everything below them when the other dies, and both hold the lock on the run's
// folder. So a free lock means that no process of the run is left. On Windows a job object takes the place of the init.
package supervisor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/platform/unixsock"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/bridge"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

const (
	defaultAbandon = 24 * time.Hour
	// ownGrace is the time between SIGTERM and SIGKILL when the supervisor itself decides to stop the agent.
	ownGrace = 5 * time.Second
)

var errUsage = errors.New("this program is started by dispatchd; use `dispatch run`")

// supervisor owns one agent, from its launch to its exit record.
type supervisor struct {
	spec        shim.Spec
	listener    net.Listener
	journal     *journal.Writer
	input       *input
	attachments *attachments
	abandoned   chan struct{}
	agent       *agent
}

// supervise is `dispatch-shim supervise DIR`. It runs the agent, and returns once its exit is in the journal. It closes
// ready when the server may attach, or writes to it why the shim cannot start.
func supervise(dir string, ready *os.File) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	s, err := newSupervisor(dir)
	if err != nil {
		_, reportErr := ready.WriteString(err.Error())
		return errors.Join(err, reportErr)
	}
	if s.agent, err = launch(s.spec, dir); err != nil {
		exit := journal.Record{Kind: journal.KindExit, Exit: &journal.Exit{Code: 127, SetupError: err.Error()}}
		s.input.end()
		s.begin(exit, ready)
		return nil
	}
	go func() {
		select {
		case <-signals:
		case <-s.abandoned:
		}
		s.agent.stop(ownGrace)
	}()
	exited := make(chan journal.Exit, 1)
	go func() {
		exit := s.agent.wait()
		s.input.end()
		exited <- exit
	}()
	go s.input.feed(s.agent.stdin)
	s.begin(journal.Record{Kind: journal.KindStart, PID: s.agent.pid}, ready)

	s.journalUntilExit(exited)
	return nil
}

// journalUntilExit copies the agent's output and the init's reports to the journal. It writes the exit record only
// after all of those, so that it is always the last.
func (s *supervisor) journalUntilExit(exited <-chan journal.Exit) {
	var output sync.WaitGroup
	masker := mask.New(s.spec.Secrets).WithEarlier(s.spec.Fingerprints)
	output.Go(func() {
		meter := journal.OutputMeter{Limit: s.spec.Command.Limits.Output}
		copyStdout(s.agent.stdout, s.journal, masker, meter, func() { s.agent.stop(ownGrace) })
	})
	output.Go(func() { copyStderr(s.agent.stderr, s.journal, masker) })
	output.Go(func() {
		for record := range s.agent.records {
			s.journal.WriteRetrying(record)
		}
	})
	exit := <-exited
	select {
	case <-s.abandoned:
		exit.Abandoned = true
	default:
	}
	output.Wait()
	s.journal.WriteRetrying(journal.Record{Kind: journal.KindExit, Exit: &exit})
}

// newSupervisor reads the spec, and claims the run's folder by creating its journal. It listens on the socket before that,
// so a journal with no listener always means that the shim is gone.
func newSupervisor(dir string) (*supervisor, error) {
	s := &supervisor{abandoned: make(chan struct{})}
	if err := json.NewDecoder(os.Stdin).Decode(&s.spec); err != nil {
		return nil, fmt.Errorf("read the spec: %w", err)
	}
	if err := os.Chdir("/"); err != nil {
		return nil, fmt.Errorf("leave the server's working directory: %w", err)
	}
	var err error
	if s.listener, err = unixsock.Listen(filepath.Join(dir, wire.SocketFile)); err != nil {
		return nil, fmt.Errorf("listen on the shim's socket: %w", err)
	}
	patience := cmp.Or(s.spec.Abandon, defaultAbandon)
	s.attachments = &attachments{
		patience: patience,
		abandon:  time.AfterFunc(patience, sync.OnceFunc(func() { close(s.abandoned) })),
	}
	// Only the process that creates the journal may start the folder's agent.
	if s.journal, err = journal.Create(shim.JournalPath(dir), s.attachments.wake, s.abandoned); err != nil {
		return nil, fmt.Errorf("create the journal: %w", err)
	}
	s.input = newInput(s.journal)
	return s, nil
}

// begin writes the journal's first record, and starts to accept commands. A full disk delays the record, but not the
// commands.
func (s *supervisor) begin(first journal.Record, ready *os.File) {
	err := s.journal.Write(first)
	go s.attachments.serve(s.listener, s.handle)
	// The server may have died by now, which changes nothing.
	_ = ready.Close()
	if err != nil {
		s.journal.WriteRetrying(first)
	}
}

// handle carries out one request from the server.
func (s *supervisor) handle(r wire.Request) error {
	switch r.Op {
	case wire.Send:
		if s.agent != nil && r.Line != nil {
			s.agent.expectWork()
		}
		return s.input.send(r.Key, r.Note, r.Line)
	case wire.CloseStdin:
		s.input.close()
	case wire.Stop:
		if s.agent != nil {
			s.agent.stop(r.Grace)
		}
	default:
		return fmt.Errorf("unknown command %q", r.Op)
	}
	return nil
}

// openBridge starts to lead the connections to a loopback address to a Unix socket of the server.
func openBridge(address, socket string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	go acceptEach(listener, func(client net.Conn) { go bridge.Join(client, socket) })
	return nil
}

// prepareAgent opens the bridge to the gateway, and returns the agent's command. It changes this process's working directory
// and PATH to the agent's, so that the agent's program is looked up there.
func prepareAgent(spec shim.Spec) (*exec.Cmd, error) {
	if spec.GatewaySocket != "" {
		if spec.Command.Gateway == "" {
			return nil, errors.New("the sandbox's policy gives the gateway no address")
		}
		if err := openBridge(spec.Command.Gateway, spec.GatewaySocket); err != nil {
			return nil, fmt.Errorf("open the bridge to the gateway: %w", err)
		}
	}
	command := spec.Command
	if err := os.Chdir(command.Dir); err != nil {
		return nil, err
	}
	for _, pair := range command.Env {
		if path, found := strings.CutPrefix(pair, "PATH="); found {
			if err := os.Setenv("PATH", path); err != nil {
				return nil, err
			}
		}
	}
	cmd := exec.Command(command.Argv[0], command.Argv[1:]...)
	cmd.Env = command.Env
	return cmd, nil
}
