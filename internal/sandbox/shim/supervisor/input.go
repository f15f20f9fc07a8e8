package supervisor

import (
	"os"
	"sync"

	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

// input queues lines for an agent that may not be reading.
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

// send leaves the key unused if it fails.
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
		wire.Nudge(in.queued)
	}
	return nil
}

func (in *input) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closing = true
	wire.Nudge(in.queued)
}

// end guarantees that no input record follows.
func (in *input) end() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ended = true
}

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
