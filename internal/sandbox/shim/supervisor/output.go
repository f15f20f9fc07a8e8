package supervisor

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

const (
	maxStdoutLine = 16 << 20
	maxStderrLine = 64 << 10
	// Once stderr has taken maxStderr bytes of the journal, only its last stderrTail bytes are kept.
	maxStderr  = 8 << 20
	stderrTail = 128 << 10
)

// splitLines calls emit for each line, with at most limit bytes of it, and the number of bytes that were cut off. The line
// is valid only during the call.
func splitLines(from io.Reader, limit int, emit func(line []byte, cut int64)) {
	buffer := bufio.NewReaderSize(from, 64<<10)
	var line []byte
	var cut int64
	for {
		part, err := buffer.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		keep := min(len(part), limit-len(line))
		line = append(line, part[:keep]...)
		cut += int64(len(part) - keep)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err == nil || len(line) > 0 {
			emit(line, cut)
		}
		if err != nil {
			return
		}
		line = line[:0]
		cut = 0
	}
}

// copyStdout journals the agent's stdout. Once that goes over its limit, it calls stop and drops the rest.
func copyStdout(from io.Reader, to *journal.Writer, masker mask.Masker, meter journal.OutputMeter, stop func()) {
	splitLines(from, maxStdoutLine, masking(masker, func(line []byte, cut int64) {
		if hit := meter.Add(line); hit != nil {
			stop()
			to.WriteRetrying(journal.Record{Kind: journal.KindLimit, Limit: hit})
		}
		if !meter.Full() {
			to.WriteRetrying(journal.Record{Kind: journal.KindStdout, Data: line, Cut: cut})
		}
	}))
}

// copyStderr journals the agent's stderr. If there is too much, it keeps the start and the end.
func copyStderr(from io.Reader, to *journal.Writer, masker mask.Masker) {
	var total, tailSize, dropped int64
	var tail []journal.Record
	splitLines(from, maxStderrLine, masking(masker, func(line []byte, cut int64) {
		size := int64(journal.HeaderSize + len(line))
		total += size
		if total <= maxStderr {
			to.WriteRetrying(journal.Record{Kind: journal.KindStderr, Data: line, Cut: cut})
			return
		}
		tail = append(tail, journal.Record{Kind: journal.KindStderr, Data: bytes.Clone(line), Cut: cut})
		tailSize += size
		for tailSize > stderrTail {
			tailSize -= int64(journal.HeaderSize + len(tail[0].Data))
			tail = tail[1:]
			dropped++
		}
	}))
	if dropped > 0 {
		to.WriteRetrying(journal.Record{Kind: journal.KindStderr, Data: fmt.Appendf(nil, "[%d lines of stderr were dropped here]", dropped)})
	}
	for _, record := range tail {
		to.WriteRetrying(record)
	}
}

// masking returns a function that masks each line, and then passes it to emit.
func masking(masker mask.Masker, emit func(line []byte, cut int64)) func([]byte, int64) {
	return func(line []byte, cut int64) { emit(masker.Line(line), cut) }
}
