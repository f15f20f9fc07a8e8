package shim

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

const (
	maxStdoutLine = 16 << 20
	maxStderrLine = 64 << 10
	// Past maxStderr bytes of journal, only the last stderrTail bytes are kept.
	maxStderr  = 8 << 20
	stderrTail = 128 << 10
)

// splitLines calls emit for each line, with at most limit bytes of it. The bytes are valid only during the call.
func splitLines(from io.Reader, limit int, emit func(line []byte, cut int64)) {
	buffer := bufio.NewReaderSize(from, 64<<10)
	var line []byte
	var cut int64
	for {
		part, err := buffer.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		keep := min(len(part), limit-len(line))
		line, cut = append(line, part[:keep]...), cut+int64(len(part)-keep)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err == nil || len(line) > 0 {
			emit(line, cut)
		}
		if err != nil {
			return
		}
		line, cut = line[:0], 0
	}
}

// masking keeps a secret out of the journal, and so out of all that is made from it.
func masking(secret string, emit func(line []byte, cut int64)) func([]byte, int64) {
	return func(line []byte, cut int64) {
		if secret != "" && bytes.Contains(line, []byte(secret)) {
			line = bytes.ReplaceAll(line, []byte(secret), []byte("[masked]"))
		}
		emit(line, cut)
	}
}

func copyStdout(from io.Reader, to *journal, secret string) {
	splitLines(from, maxStdoutLine, masking(secret, func(line []byte, cut int64) {
		to.hold(Record{Kind: KindStdout, Data: line, Cut: cut})
	}))
}

func copyStderr(from io.Reader, to *journal, secret string) {
	var total, tailSize, dropped int64
	var tail []Record
	splitLines(from, maxStderrLine, masking(secret, func(line []byte, cut int64) {
		size := int64(headerSize + len(line))
		if total += size; total <= maxStderr {
			to.hold(Record{Kind: KindStderr, Data: line, Cut: cut})
			return
		}
		tail, tailSize = append(tail, Record{Kind: KindStderr, Data: bytes.Clone(line), Cut: cut}), tailSize+size
		for tailSize > stderrTail {
			tailSize -= int64(headerSize + len(tail[0].Data))
			tail, dropped = tail[1:], dropped+1
		}
	}))
	if dropped > 0 {
		to.hold(Record{Kind: KindStderr, Data: fmt.Appendf(nil, "[%d lines of stderr were dropped here]", dropped)})
	}
	for _, record := range tail {
		to.hold(record)
	}
}

// input queues lines for an agent that may not be reading.
type input struct {
	journal *journal
	queued  chan struct{}

	mu      sync.Mutex
	keys    map[string]bool
	lines   [][]byte
	closing bool
	ended   bool
}

func newInput(journal *journal) *input {
	return &input{journal: journal, queued: make(chan struct{}, 1), keys: map[string]bool{}}
}

// send leaves the key unused if it fails.
func (in *input) send(key string, note, line []byte) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ended || in.keys[key] {
		return nil
	}
	if err := in.journal.write(Record{Kind: KindInput, Key: key, Data: note}); err != nil {
		return err
	}
	in.keys[key] = true
	if line != nil && !in.closing {
		in.lines = append(in.lines, append(line, '\n'))
		nudge(in.queued)
	}
	return nil
}

func (in *input) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closing = true
	nudge(in.queued)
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
