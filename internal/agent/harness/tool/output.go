package tool

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"
)

const (
	// keptBytes is how much of the start, and of the end, of a command's output reaches the model.
	keptBytes = 16 << 10
	// maxStreamedBytes is how much of a command's output is streamed to the user while it runs.
	maxStreamedBytes = 192 << 10
)

// output collects a command's output in a fixed amount of memory. It is safe for concurrent use.
type output struct {
	mu sync.Mutex
	// head holds the first maxStreamedBytes of the output, and tail the last keptBytes.
	head, tail []byte
	// total is the size of the whole output, and sent is how much of head has been streamed.
	total, sent int
	// seen is how long head was at the last call of unsent.
	seen int
	// capped is set once the stream has said that it stops.
	capped bool
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.total += len(p)
	room := maxStreamedBytes - len(o.head)
	o.head = append(o.head, p[:min(len(p), room)]...)
	o.tail = append(o.tail, p...)
	if excess := len(o.tail) - keptBytes; excess > 0 {
		o.tail = slices.Delete(o.tail, 0, excess)
	}
	return len(p), nil
}

// unsent returns the output that has not been streamed yet. It holds back an incomplete UTF-8 character at the end,
// and a line that is still growing: a secret that two events share could not be masked.
func (o *output) unsent() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	end := len(o.head)
	if end > o.seen {
		end = max(o.sent, bytes.LastIndexAny(o.head, "\r\n")+1)
	}
	o.seen = len(o.head)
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

// String returns the output for the model, with the middle cut out if it is long.
func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.total <= 2*keptBytes {
		return string(o.head)
	}
	return fmt.Sprintf("%s\n[… %d bytes cut …]\n%s", o.head[:keptBytes], o.total-2*keptBytes, o.tail)
}
