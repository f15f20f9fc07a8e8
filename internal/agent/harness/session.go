package harness

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
)

const interruptedNote = "Interrupted: the agent was stopped before this call returned. " +
	"It may or may not have taken effect, so check before you repeat it."

var (
	errTranscript = errors.New("cannot write the transcript (is the disk full?)")
	// Every provider accepts call ids and tool names of these forms.
	portableID   = regexp.MustCompile(`^[\w-]{1,40}$`)
	portableName = regexp.MustCompile(`^[\w-]{1,64}$`)
)

// record is one line of a transcript.
type record struct {
	// ID is set on a message that came from the driver.
	ID      string        `json:"id,omitempty"`
	Message *chat.Message `json:"message,omitempty"`
	// Replaces makes Message a summary that stands for that many messages at the start of the history.
	Replaces int `json:"replaces,omitempty"`
	// DropsThinking, in place of a Message, takes the thinking out of the history so far.
	DropsThinking bool `json:"dropsThinking,omitempty"`
}

// session is a conversation and its append-only transcript. Its state follows from the records alone.
// Writes may overlap each other, but nothing else.
type session struct {
	id   string
	mu   sync.Mutex
	file *os.File

	records int
	history []chat.Message
	// answered is set when the model had the last word, even an empty one.
	answered bool
	// asked holds the text of every message from the driver, and taken their ids.
	asked   []string
	taken   map[string]bool
	callIDs map[string]bool
	// open holds the calls that have no result yet.
	open []string
}

func openSession(home, id string, flag int) (*session, error) {
	file, err := os.OpenFile(filepath.Join(sessionDir(home), id+".jsonl"), os.O_RDWR|os.O_APPEND|flag, 0o600)
	if err != nil {
		return nil, err
	}
	return &session{id: id, file: file, taken: map[string]bool{}, callIDs: map[string]bool{}}, nil
}

func sessionDir(home string) string { return filepath.Join(home, ".dispatch-agent", "sessions") }

func newSession(home string) (*session, error) {
	if err := os.MkdirAll(sessionDir(home), 0o700); err != nil {
		return nil, err
	}
	return openSession(home, strings.ToLower(rand.Text()), os.O_CREATE|os.O_EXCL)
}

// resumeSession reads a transcript back, and closes the calls that it left open without running them.
func resumeSession(home, id string) (*session, error) {
	lost := func(err error) error {
		return &run.Failure{Family: run.ProcessLost, Code: adapter.CodeSessionLost, Message: fmt.Sprintf("cannot resume session %q: %v", id, err)}
	}
	if !portableID.MatchString(id) {
		return nil, lost(os.ErrNotExist)
	}
	s, err := openSession(home, id, 0)
	if err != nil {
		return nil, lost(err)
	}
	if err := s.load(); err != nil {
		s.close()
		return nil, lost(err)
	}
	for len(s.open) > 0 {
		result := chat.Result{CallID: s.open[0], Text: interruptedNote, IsError: true}
		if err := s.add(chat.Message{Blocks: []chat.Block{{Result: &result}}}); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

// load applies every whole line, and cuts off a torn last one so that the next record starts clean.
func (s *session) load() error {
	if info, err := s.file.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.Join(err, errors.New("the transcript is not a regular file"))
	}
	lines := bufio.NewReader(s.file)
	for size := int64(0); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return s.file.Truncate(size)
		} else if err != nil {
			return err
		}
		var r record
		if json.Unmarshal(line, &r) != nil || r.Message == nil && !r.DropsThinking || r.Replaces < 0 || r.Replaces > len(s.history) {
			return fmt.Errorf("the transcript is damaged at byte %d", size)
		}
		s.apply(r)
		size += int64(len(line))
	}
}

func (s *session) add(m chat.Message) error { return s.write(record{Message: &m}) }

func (s *session) write(r record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest, err := json.Marshal(r)
	if err != nil {
		return err
	}
	rest = append(rest, '\n')
	err = durable.RetryWhileFull(context.Background(), func() error {
		written, err := s.file.Write(rest)
		rest = rest[written:]
		return err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", errTranscript, err)
	}
	s.apply(r)
	return nil
}

func (s *session) apply(r record) {
	s.records++
	if r.DropsThinking {
		for i, m := range s.history {
			s.history[i].Blocks = slices.DeleteFunc(m.Blocks, func(b chat.Block) bool { return b.Thinking != nil })
		}
		return
	}
	m := *r.Message
	if r.Replaces > 0 {
		s.history = slices.Concat([]chat.Message{m}, s.history[r.Replaces:])
		return
	}
	if r.ID != "" {
		s.taken[r.ID], s.asked = true, append(s.asked, m.Text())
	}
	for _, b := range m.Blocks {
		if b.Call != nil {
			s.callIDs[b.Call.ID], s.open = true, append(s.open, b.Call.ID)
		} else if b.Result != nil {
			s.open = slices.DeleteFunc(s.open, func(id string) bool { return id == b.Result.CallID })
		}
	}
	s.answered = m.IsReply()
	// Providers refuse a history that holds a reply with neither text nor calls.
	if !m.IsReply() || len(m.Calls()) > 0 || strings.TrimSpace(m.Text()) != "" {
		s.history = append(s.history, m)
	}
}

func (s *session) awaitsReply() bool { return len(s.history) > 0 && !s.answered }

// nameCalls leaves each call with an id that is unique in the session, and in a form that any provider takes back.
func (s *session) nameCalls(calls []*chat.Call) {
	for _, call := range calls {
		if s.callIDs[call.ID] || !portableID.MatchString(call.ID) {
			call.ID = "call_" + rand.Text()
		}
		s.callIDs[call.ID] = true
		if !portableName.MatchString(call.Name) {
			call.Name = "unreadable_name"
		}
		if arguments := strings.TrimSpace(call.Arguments); arguments == "" || arguments == "null" {
			call.Arguments = "{}"
		}
	}
}

// close has no error to report: every record was written, and checked, on its own.
func (s *session) close() { _ = s.file.Close() }
