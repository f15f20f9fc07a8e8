package tool

import (
	"fmt"
	"sync"
	"unicode/utf8"
)

const (
	// keptBytes is how much of the start, and of the end, of a command's output reaches the model.
	keptBytes = 16 << 10
	// maxStreamedBytes is how much of it is shown live.
	maxStreamedBytes = 192 << 10
)

// output collects a command's output in bounded memory.
type output struct {
	mu sync.Mutex
	// head is the start of the output, of which sent bytes were streamed.
	head, tail  []byte
	total, sent int
	capped      bool
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.total += len(p)
	o.head = append(o.head, p[:min(len(p), maxStreamedBytes-len(o.head))]...)
	if o.tail = append(o.tail, p...); len(o.tail) > keptBytes {
		o.tail = o.tail[:copy(o.tail, o.tail[len(o.tail)-keptBytes:])]
	}
	return len(p), nil
}

// unsent returns what there is to stream since the last call. It never splits a character.
func (o *output) unsent() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	end := len(o.head)
	for i := max(o.sent, end-utf8.UTFMax); i < end; i++ {
		if !utf8.FullRune(o.head[i:]) {
			end = i
		}
	}
	text := string(o.head[o.sent:end])
	o.sent = end
	if o.total > maxStreamedBytes && !o.capped {
		o.capped = true
		text += fmt.Sprintf("\n[… live output stops at %d KiB …]\n", maxStreamedBytes>>10)
	}
	return text
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.total <= 2*keptBytes {
		return string(o.head)
	}
	return fmt.Sprintf("%s\n[… %d bytes cut …]\n%s", o.head[:keptBytes], o.total-2*keptBytes, o.tail)
}
