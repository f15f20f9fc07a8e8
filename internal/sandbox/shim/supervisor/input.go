package supervisor

import (
	"os"
	"sync"

	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

// input queues lines for the agent's stdin, so that the supervisor never blocks on an agent that is not reading.
type input struct {
	journal *journal.Writer
	queued  chan struct{}

	mu      sync.Mutex
	keys    map[string]bool
	lines   [][]byte
	closing bool
	ended   bool
}

func newInput(to *journal.Writer) *input {
	return &input{journal: to, queued: make(chan struct{}, 1), keys: map[string]bool{}}
}

// send journals the note and queues the line, unless the key has been used before. If it fails, the key stays unused.
func (in *input) send(key string, note, line []byte) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ended || in.keys[key] {
		return nil
	}
	if err := in.journal.Write(journal.Record{Kind: journal.KindInput, Key: key, Data: note}); err != nil {
		return err
	}
	in.keys[key] = true
	if line != nil && !in.closing {
		in.lines = append(in.lines, append(line, '\n'))
		wire.Notify(in.queued)
	}
	return nil
}

// close has stdin closed once the queued lines have been written.
func (in *input) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closing = true
	wire.Notify(in.queued)
}

// end makes send do nothing from now on, so that no input record can follow the exit record.
func (in *input) end() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ended = true
}

// feed writes the queued lines to the agent, until the input is closed or the agent has ended.
func (in *input) feed(stdin *os.File) {
	defer stdin.Close()
	for range in.queued {
		in.mu.Lock()
		lines, closing := in.lines, in.closing
		in.lines = nil
		in.mu.Unlock()
		for _, line := range lines {
			if _, err := stdin.Write(line); err != nil {
				return
			}
		}
		if closing {
			return
		}
	}
}
