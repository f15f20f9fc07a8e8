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
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
)

// interruptedNote is the result that a resumed session gives to a call which had none.
const interruptedNote = "Interrupted: the agent was stopped before this call returned. " +
	"It may or may not have taken effect, so check before you repeat it."

var errTranscript = errors.New("cannot write the transcript (is the disk full?)")

// sessionID matches the id of a session, which is part of its file's name.
var sessionID = regexp.MustCompile(`^[\w-]{1,40}$`)

// record is one line of a session's transcript file.
type record struct {
	// ID is set on a message that came from the driver.
	ID      string        `json:"id,omitempty"`
	Message *chat.Message `json:"message,omitempty"`
	// Replaces, if not zero, marks Message as a summary that replaces that many messages at the start of the history.
	Replaces int `json:"replaces,omitempty"`
	// DropsThinking is set on a record without a Message. It removes all thinking from the history so far.
	DropsThinking bool `json:"dropsThinking,omitempty"`
	// DropsImages is set on a record without a Message. It removes the images with those ids.
	DropsImages []string `json:"dropsImages,omitempty"`
}

// session is a conversation, backed by an append-only transcript file. Its state is derived from the
// records alone, so a resumed session is exactly the one that was written. Several goroutines may
// write at once, but nothing may read the fields while a write is possible.
type session struct {
	id string
	// mu serialises writes.
	mu   sync.Mutex
	file *os.File

	// records counts the lines of the transcript.
	records int
	// history is the conversation as it is sent to the model.
	history []chat.Message
	// answered is set if the latest message is the model's, even an empty one that history leaves out.
	answered bool
	// userTexts holds the text of every message from the driver, for a compaction to quote.
	userTexts []string
	// taken holds the IDs of those messages, so that one which is sent again is not added twice.
	taken map[string]bool
	// callIDs holds the ID of every tool call so far, and openCalls those that have no result yet.
	callIDs   map[string]bool
	openCalls []string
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
		return nil, fmt.Errorf("create the folder for sessions: %w", err)
	}
	return openSession(home, strings.ToLower(rand.Text()), os.O_CREATE|os.O_EXCL)
}

// resumeSession loads a transcript. Calls that have no result are not run again, but marked as interrupted.
func resumeSession(home, id string) (*session, error) {
	lost := func(err error) error {
		return &run.Failure{Family: run.ProcessLost, Code: adapter.CodeSessionLost, Message: fmt.Sprintf("cannot resume session %q: %v", id, err)}
	}
	if !sessionID.MatchString(id) {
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
	for len(s.openCalls) > 0 {
		result := chat.Result{CallID: s.openCalls[0], Text: interruptedNote, IsError: true}
		if err := s.add(chat.Message{Blocks: []chat.Block{{Result: &result}}}); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

// load applies every complete line of the transcript. It removes an incomplete last line,
// which a crash may have left, so that the next record starts on a line of its own.
func (s *session) load() error {
	info, err := s.file.Stat()
	if err != nil {
		return fmt.Errorf("inspect the transcript: %w", err)
	}
	if !info.Mode().IsRegular() {
		return errors.New("the transcript is not a regular file")
	}
	lines := bufio.NewReader(s.file)
	var size int64
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return s.file.Truncate(size)
		}
		if err != nil {
			return fmt.Errorf("read the transcript: %w", err)
		}
		rec, ok := s.parseRecord(line)
		if !ok {
			return fmt.Errorf("the transcript is damaged at byte %d", size)
		}
		s.apply(rec)
		size += int64(len(line))
	}
}

// parseRecord decodes a line, and checks that the record can be applied. The agent's own commands may have changed the file.
func (s *session) parseRecord(line []byte) (record, bool) {
	var rec record
	if err := json.Unmarshal(line, &rec); err != nil {
		return record{}, false
	}
	hasContent := rec.Message != nil || rec.DropsThinking || len(rec.DropsImages) > 0
	inRange := rec.Replaces >= 0 && rec.Replaces <= len(s.history)
	return rec, hasContent && inRange
}

func (s *session) add(message chat.Message) error { return s.write(record{Message: &message}) }

// write appends a record to the transcript, and then applies it. If the disk is full, it waits for space.
func (s *session) write(rec record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest, err := json.Marshal(rec)
	if err != nil {
		return fmt.Errorf("encode a record of the transcript: %w", err)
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
	s.apply(rec)
	return nil
}

// apply updates the session's state with one record.
func (s *session) apply(rec record) {
	s.records++
	if rec.DropsThinking {
		for i, message := range s.history {
			s.history[i].Blocks = slices.DeleteFunc(message.Blocks, func(block chat.Block) bool { return block.Thinking != nil })
		}
		return
	}
	if len(rec.DropsImages) > 0 {
		s.history = chat.WithoutImages(s.history, rec.DropsImages)
		return
	}
	message := *rec.Message
	if rec.Replaces > 0 {
		s.history = slices.Concat([]chat.Message{message}, s.history[rec.Replaces:])
		return
	}
	if rec.ID != "" {
		s.taken[rec.ID] = true
		s.userTexts = append(s.userTexts, message.Text())
	}
	for _, block := range message.Blocks {
		if block.Call != nil {
			s.callIDs[block.Call.ID] = true
			s.openCalls = append(s.openCalls, block.Call.ID)
		} else if block.Result != nil {
			s.openCalls = slices.DeleteFunc(s.openCalls, func(id string) bool { return id == block.Result.CallID })
		}
	}
	s.answered = message.IsReply()
	// Providers refuse a history that holds a reply with neither text nor calls.
	if !message.IsReply() || len(message.Calls()) > 0 || strings.TrimSpace(message.Text()) != "" {
		s.history = append(s.history, message)
	}
}

// awaitsReply reports whether it is the model's turn to speak.
func (s *session) awaitsReply() bool { return len(s.history) > 0 && !s.answered }

// close closes the file. Its error is ignored, because the error of every write has been checked.
func (s *session) close() { _ = s.file.Close() }
