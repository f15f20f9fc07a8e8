//go:build linux

package main

import (
	"bufio"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	_ "modernc.org/sqlite" // the driver of the store

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// wordMark starts every word that is timed, so that it can be recognised in a stream.
const wordMark = "word-"

// numbered makes n different words, each of which the scripted model sends as one token.
func numbered(n int) (words []string) {
	for i := range n {
		words = append(words, fmt.Sprintf("%s%d ", wordMark, i))
	}
	return words
}

// hear starts a run and follows its events. The row fails unless exactly these words arrive, in order, with seq always rising.
// An event may hold several. It returns an event for each word, as if it had come alone, and the time at which each arrived.
func (s *server) hear(words []string) (heard []run.Event, arrivals []time.Time) {
	var events []run.Event
	var times []time.Time
	runID := s.submit(s.generatedRepo(1))
	s.follow(runID, func(e run.Event) {
		if e.Type == run.EventText {
			events = append(events, e)
			times = append(times, time.Now())
		}
	})
	for i, e := range events {
		if i > 0 && e.Seq <= events[i-1].Seq {
			check(fmt.Errorf("event %d arrived after %d", e.Seq, events[i-1].Seq))
		}
		for word := range strings.FieldsSeq(e.Text) {
			heard = append(heard, run.Event{Type: e.Type, RunID: e.RunID, Seq: int64(len(heard) + 1), Time: e.Time, Reply: e.Reply, Text: word + " "})
			arrivals = append(arrivals, times[i])
		}
	}
	if !slices.EqualFunc(heard, words, func(e run.Event, word string) bool { return e.Text == word }) {
		check(fmt.Errorf("%d words were said, and the %d that arrived are not the same: %s", len(words), len(heard), s.await(runID).Summary))
	}
	s.settle()
	return heard, arrivals
}

// events measures the throughput of 20,000 events, from when the first is journalled until a following client has the last.
// The baseline is inserting a row for each straight into SQLite.
func events(l *lab) []result {
	words := numbered(20_000)
	var lines strings.Builder
	for _, word := range words {
		lines.WriteString(textSignal(word))
	}
	var stored []run.Event
	flood := func(s *server) func() time.Duration {
		return func() time.Duration {
			var arrivals []time.Time
			stored, arrivals = s.hear(words)
			return arrivals[len(words)-1].Sub(stored[0].Time)
		}
	}
	db := must(sql.Open("sqlite", "file:"+filepath.Join(l.dir, "plain.db")+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"))
	defer db.Close()
	must(db.Exec(`CREATE TABLE events (run_id TEXT, seq BIGINT, reply TEXT, doc TEXT, PRIMARY KEY (run_id, seq))`))

	samples := interleave(5,
		flood(l.serve(l.standIn(lines.String()), l.dir, says(done))),
		flood(l.serve(l.bin, l.dir, says(scripted.Step{Text: strings.Join(words, "")}))),
		func() time.Duration { return insertPlainly(db, stored) })
	rate := func(samples []time.Duration) float64 { return float64(len(words)) / median(samples).Seconds() }
	line := func(measure string, ours []time.Duration) result {
		ratio := rate(ours) / rate(samples[2])
		return result{
			measure:  measure,
			ours:     fmt.Sprintf("%.0f/s, none lost", rate(ours)),
			baseline: fmt.Sprintf("%.0f/s", rate(samples[2])),
			ratio:    fmt.Sprintf("%.2f", ratio),
			target:   "at least 0.7",
			verdict:  verdict(ratio >= 0.7),
		}
	}
	return []result{line("20,000 events to a follower, stand-in agent", samples[0]), line("20,000 events to a follower, model through harness", samples[1])}
}

// insertPlainly measures how long SQLite takes to insert the events, with a prepared statement in transactions of 100 rows.
// Encoding them is not timed.
func insertPlainly(db *sql.DB, events []run.Event) time.Duration {
	runID := uuid.NewString()
	var rows [][]any
	for _, e := range events {
		rows = append(rows, []any{runID, e.Seq, e.Reply, string(must(json.Marshal(e)))})
	}
	return timed(func() {
		for batch := range slices.Chunk(rows, 100) {
			tx := must(db.Begin())
			insert := must(tx.Prepare(`INSERT INTO events (run_id, seq, reply, doc) VALUES (?, ?, ?, ?)`))
			for _, row := range batch {
				must(insert.Exec(row...))
			}
			check(tx.Commit())
		}
	})
}

// stamper is a ResponseWriter that records when the model writes each word.
type stamper struct {
	http.ResponseWriter
	mu      sync.Mutex
	written []time.Time
}

func (s *stamper) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *stamper) Write(chunk []byte) (int, error) {
	if strings.Contains(string(chunk), wordMark) {
		s.mu.Lock()
		s.written = append(s.written, time.Now())
		s.mu.Unlock()
	}
	return s.ResponseWriter.Write(chunk)
}

func (s *stamper) delays(arrivals []time.Time) (delays []time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, arrival := range arrivals {
		delays = append(delays, arrival.Sub(s.written[i]))
	}
	return delays
}

// tokenDelay streams 200 tokens a second, and times each from the model's write to the reader.
func tokenDelay(l *lab) []result {
	words := numbered(400)
	replies := make(chan *stamper, 1)
	model := says(scripted.Step{Text: strings.Join(words, ""), Delay: 5 * time.Millisecond})
	s := l.serve(l.bin, l.dir, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := &stamper{ResponseWriter: w}
		replies <- reply
		model.ServeHTTP(reply, r)
	}))
	followed := func() []time.Duration {
		_, arrivals := s.hear(words)
		return (<-replies).delays(arrivals)
	}
	direct := func() []time.Duration {
		const request = `{"model":"any","max_tokens":9999,"stream":true,"tools":[{"name":"bash"}],"messages":[{"role":"user","content":"Speak."}]}`
		response, err := http.Post(s.modelURL+"/v1/messages", "application/json", strings.NewReader(request))
		check(err)
		defer response.Body.Close()
		var arrivals []time.Time
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if strings.Contains(lines.Text(), wordMark) {
				arrivals = append(arrivals, time.Now())
			}
		}
		return (<-replies).delays(arrivals)
	}
	samples := interleave(3, followed, direct)
	ours, baseline := slices.Concat(samples[0]...), slices.Concat(samples[1]...)
	added := percentile(ours, 99) - percentile(baseline, 99)
	show := func(delays []time.Duration) string {
		return fmt.Sprintf("%.1f ms, p99 %.1f", millis(median(delays)), millis(percentile(delays, 99)))
	}
	return []result{{
		measure:  "a token's way to a follower",
		ours:     show(ours),
		baseline: show(baseline),
		ratio:    fmt.Sprintf("+%.1f ms", millis(added)),
		target:   "under 25 ms at p99",
		verdict:  verdict(added < 25*time.Millisecond),
	}}
}
