package spaces

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// outputInterval is how often a command's output is stored, and maxOutputBytes how much of it is.
	outputInterval = 200 * time.Millisecond
	maxOutputBytes = 256 << 10
)

// EventWriter stores what is written to it as debug events of a run, a few times a second. It is safe for concurrent use.
type EventWriter struct {
	store func(text string)

	// storing is held while text is stored, so that the events keep their order.
	storing sync.Mutex
	mu      sync.Mutex
	pending []byte
	total   int
}

// NewEventWriter returns a writer whose events have the given code. The caller must flush it at the end.
func NewEventWriter(ctx context.Context, db *store.Store, runID, code string) *EventWriter {
	return &EventWriter{store: func(text string) {
		// The output is only for watching, so a command does not fail if some of it cannot be stored.
		_ = db.Write(ctx, func(tx *store.Tx) error { return tx.Append(ctx, runID, run.Debug(code, "%s", text)) })
	}}
}

func (w *EventWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.total > maxOutputBytes {
		return len(data), nil
	}
	if len(w.pending) == 0 {
		time.AfterFunc(outputInterval, w.Flush)
	}
	w.pending = append(w.pending, data...)
	if w.total += len(data); w.total > maxOutputBytes {
		w.pending = fmt.Appendf(w.pending, "[… live output stops at %d KiB …]\n", maxOutputBytes>>10)
	}
	return len(data), nil
}

// Flush stores what has been written so far.
func (w *EventWriter) Flush() {
	w.storing.Lock()
	defer w.storing.Unlock()
	w.mu.Lock()
	text := strings.TrimSuffix(string(w.pending), "\n")
	w.pending = nil
	w.mu.Unlock()
	if text != "" {
		w.store(text)
	}
}
