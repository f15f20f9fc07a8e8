// Package tape records what comes into a run from outside its sandbox, which is its model's replies and the answers of outside tools.
// For a replay, it plays another run's recording back. Requests are not kept, so a recording grows only with what is new in each turn.
//
// A replay records what it plays, so it can be replayed too, and a server that takes it over knows how far it has come.
package tape

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/store"
)

// Tape is one run's. It is safe for concurrent use.
type Tape struct {
	// Ended, if it is set, is told when the agent of a replay asks for a turn that was never recorded.
	Ended func(*run.Failure)

	// lifetime ends when the server stops. Until then, writes are retried through an outage of the database.
	lifetime context.Context
	db       *store.Store
	owner    store.Owner
	playback *run.Playback

	mu sync.Mutex
	// own is the run's recording so far.
	own []run.Recorded
	// unplayed are the original's entries that have not been asked for.
	unplayed []run.Recorded
	// steps counts the run's tool calls. live is set once the run has stopped playing, and from the start if it is no replay.
	steps int
	live  bool
}

// Open returns a run's tape.
func Open(lifetime context.Context, db *store.Store, r run.Run) (t *Tape, err error) {
	t = &Tape{lifetime: lifetime, db: db, owner: store.Owner{RunID: r.ID, SpaceID: r.SpaceID}, playback: r.Terms.Playback, live: r.Terms.Playback == nil}
	// Only an agent that an earlier server has started can have a recording already.
	if r.Status == run.Running {
		if t.own, err = db.Recording(lifetime, r.ID); err != nil {
			return nil, err
		}
	}
	if t.live {
		return t, nil
	}
	original, err := db.Recording(lifetime, t.playback.Of)
	t.unplayed = withoutRepeats(original)
	for _, entry := range t.own {
		t.live = t.live || entry.Source == 0
		t.unplayed = slices.DeleteFunc(t.unplayed, func(other run.Recorded) bool { return other.Seq == entry.Source })
	}
	return t, err
}

// withoutRepeats drops each reply whose request was sent again, since the agent made no use of it.
func withoutRepeats(entries []run.Recorded) []run.Recorded {
	last := map[string]int{}
	for _, entry := range entries {
		last[entry.Digest] = entry.Seq
	}
	return slices.DeleteFunc(entries, func(entry run.Recorded) bool {
		return entry.Kind == run.RecordedTake || (entry.Digest != "" && last[entry.Digest] != entry.Seq)
	})
}

// Playing reports whether the run is a replay that has not gone live. A nil Tape never plays.
func (t *Tape) Playing() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.live
}

// NoteStep tells the tape how many tool calls the agent has made.
func (t *Tape) NoteStep(step int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.steps = step
}

// HasTurnsLeft reports whether the original's agent went on working after the replies that have been played.
func (t *Tape) HasTurnsLeft() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.live && slices.ContainsFunc(t.unplayed, func(entry run.Recorded) bool { return strings.HasPrefix(entry.Key, turnLane) })
}

// Keys lists the keys of the original's entries that have a prefix, without that.
func (t *Tape) Keys(prefix string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var keys []string
	for _, entry := range t.unplayed {
		if rest, found := strings.CutPrefix(entry.Key, prefix); found && !slices.Contains(keys, rest) {
			keys = append(keys, rest)
		}
	}
	return keys
}

// record stores an entry. A run goes on without one that cannot be stored.
func (t *Tape) record(entry run.Recorded, content []byte) {
	t.mu.Lock()
	entry.Seq = 1
	if len(t.own) > 0 {
		entry.Seq = t.own[len(t.own)-1].Seq + 1
	}
	t.own = append(t.own, entry)
	t.mu.Unlock()

	// The first try is made even while the server stops.
	ctx := context.WithoutCancel(t.lifetime)
	err := retry.Policy{Delay: store.RetryInterval}.Do(t.lifetime, func() error {
		return t.db.Write(ctx, func(tx *store.Tx) error { return tx.AddRecorded(ctx, t.owner, entry, content) })
	})
	if err != nil {
		slog.Warn("a run's recording lacks an entry", "run", t.owner.RunID, "error", err)
	}
}

// errNotRecorded means that the original has nothing for a request.
var errNotRecorded = errors.New("the recording has no answer for this")

// play returns the content of the first unplayed entry that one of the tests accepts, trying them in order, and records it as wanted.
// If none does, and again accepts an entry that was played before, that is played once more.
func (t *Tape) play(ctx context.Context, wanted run.Recorded, again func(run.Recorded) bool, tests ...func(run.Recorded) bool) (run.Recorded, []byte, error) {
	source, isNew := t.choose(again, tests)
	if source.Seq == 0 {
		return source, nil, errNotRecorded
	}
	content, err := t.db.RecordedContent(ctx, t.playback.Of, source.Seq)
	if err == nil && isNew {
		wanted.ContentType = source.ContentType
		wanted.Source = source.Seq
		t.record(wanted, content)
	}
	return source, content, err
}

func (t *Tape) choose(again func(run.Recorded) bool, tests []func(run.Recorded) bool) (source run.Recorded, isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, test := range tests {
		if i := slices.IndexFunc(t.unplayed, test); i >= 0 {
			source = t.unplayed[i]
			t.unplayed = slices.Delete(t.unplayed, i, i+1)
			return source, true
		}
	}
	for _, played := range slices.Backward(t.own) {
		if again(played) {
			played.Seq = played.Source
			return played, false
		}
	}
	return run.Recorded{}, false
}

// Answer returns the answer of an outside tool: from the recording while the tape plays, and otherwise from ask, which it records.
// The same key must mean the same question. With a nil Tape it only asks.
func Answer[T any](ctx context.Context, t *Tape, key string, ask func() (*T, error)) (*T, error) {
	entry := run.Recorded{Kind: run.RecordedAnswer, Key: key}
	if t.Playing() {
		sameKey := func(other run.Recorded) bool { return other.Key == key }
		_, content, err := t.play(ctx, entry, sameKey, sameKey)
		if err != nil {
			return nil, err
		}
		var answer T
		return &answer, json.Unmarshal(content, &answer)
	}
	answer, err := ask()
	if t == nil || err != nil || ctx.Err() != nil {
		return answer, err
	}
	content, err := json.Marshal(answer)
	if err == nil {
		t.record(entry, content)
	}
	return answer, err
}

// Key returns the key for a question that has arguments.
func Key(name string, arguments []byte) string {
	return fmt.Sprintf("%s %.12x", name, sha256.Sum256(arguments))
}
