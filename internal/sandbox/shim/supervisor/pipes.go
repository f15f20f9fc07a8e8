package supervisor

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/dispatch/dispatch/internal/platform/proc"
)

// pipes are the supervisor's ends of the agent's stdio.
type pipes struct {
	stdin          *os.File
	stdout, stderr *outputPipe
}

func startPiped(cmd *exec.Cmd) (pipes, error) {
	childIn, stdin, inErr := os.Pipe()
	stdout, childOut, outErr := proc.Pipe()
	stderr, childErr, errErr := proc.Pipe()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return pipes{}, err
	}
	defer childIn.Close()
	defer childOut.Close()
	defer childErr.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, childErr
	return pipes{stdin, &outputPipe{file: stdout}, &outputPipe{file: stderr}}, cmd.Start()
}

// outputPipe is the agent's stdout or stderr. After finish it returns what is still buffered and then ends, even if a
// process outside the run holds the other end open.
type outputPipe struct {
	file    *os.File
	drained int
}

func (p *outputPipe) finish() { _ = p.file.SetReadDeadline(time.Now()) }

func (p *outputPipe) Read(into []byte) (int, error) {
	n, err := p.file.Read(into)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if n, err = proc.ReadNow(p.file, into); err != nil {
		return 0, err
	}
	// Stop after one pipe's worth, in case such a process keeps writing.
	const largestPipe = 1 << 20
	if n == 0 || p.drained > largestPipe {
		return 0, io.EOF
	}
	p.drained += n
	return n, nil
}
