package live

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	// maxHistory is how many messages are remembered. The file is shortened once it has twice as many.
	maxHistory = 1000
	// maxStoredBytes is the length of the longest message that is kept beyond its session.
	maxStoredBytes = 16 << 10
)

// History holds the messages that the user has entered, the oldest first. Its file has one JSON string a line, and is only
// appended to, so several terminals can share it.
type History struct {
	path    string
	entries []string
	// position is the index of the entry that the editor shows. It is len(entries) while that shows draft.
	position int
	draft    string
	// failure is the first error of reading or writing the file. The history then still serves its session.
	failure error
}

// OpenHistory reads the history in a file, which need not exist. With an empty path, nothing is stored.
func OpenHistory(path string) *History {
	h := &History{path: path}
	if path == "" {
		return h
	}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.fail(err)
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	newest := lines[max(0, len(lines)-1-maxHistory):]
	for _, line := range newest {
		var entry string
		// A line that a crash has cut short is skipped.
		if json.Unmarshal(line, &entry) == nil {
			h.entries = append(h.entries, entry)
		}
	}
	h.position = len(h.entries)
	if len(lines) > 2*maxHistory {
		h.fail(os.WriteFile(path, bytes.Join(newest, nil), 0o600))
	}
	return h
}

// Err returns why the history could not be read or stored, if it could not.
func (h *History) Err() error { return h.failure }

func (h *History) fail(err error) {
	if err != nil && h.failure == nil {
		h.failure = fmt.Errorf("keep the history of messages: %w", err)
	}
}

// Add remembers a message. As in a shell, one that starts with a space is not written to the file.
func (h *History) Add(text string) {
	repeats := len(h.entries) > 0 && h.entries[len(h.entries)-1] == text
	if !repeats {
		h.entries = append(h.entries, text)
	}
	h.rewind()
	if !repeats && h.path != "" && len(text) <= maxStoredBytes && !strings.HasPrefix(text, " ") {
		h.fail(h.store(text))
	}
}

func (h *History) store(text string) error {
	if err := os.MkdirAll(filepath.Dir(h.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(h.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(text), file.Close())
}

// rewind ends a walk through the history.
func (h *History) rewind() {
	h.position = len(h.entries)
	h.draft = ""
}

// older returns the entry before the one that is shown, or shown itself if there is none. With search, it goes back to
// an entry that holds what the user had typed.
func (h *History) older(shown string, search bool) string {
	if h.position == len(h.entries) {
		h.draft = shown
	}
	for i := h.position - 1; i >= 0; i-- {
		if !search || strings.Contains(strings.ToLower(h.entries[i]), strings.ToLower(h.draft)) {
			h.position = i
			return h.entries[i]
		}
	}
	return shown
}

// newer returns the entry after the one that is shown, and after the last of them what the user had typed.
func (h *History) newer(shown string) string {
	if h.position == len(h.entries) {
		return shown
	}
	h.position++
	if h.position == len(h.entries) {
		return h.draft
	}
	return h.entries[h.position]
}
