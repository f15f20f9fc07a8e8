package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/retry"
)

const (
	retryInterval = 200 * time.Millisecond
	// stallLimit is many of the server's keep-alives.
	stallLimit = 30 * time.Second
)

// Patiently repeats try until it succeeds or is refused. away is told, once, if the server could not be reached meanwhile.
func Patiently(ctx context.Context, away func(), try func() error) error {
	return retry.Policy{
		Delay:     retryInterval,
		Retryable: func(err error) bool { return !IsMistake(err) && ctx.Err() == nil },
		OnRetry: func(_ error, failures int, _ time.Duration) {
			if failures == 1 {
				away()
			}
		},
	}.Do(ctx, try)
}

// Stream says which events to read.
type Stream struct {
	RunID string
	After int64
	// Follow goes on until the run's done event.
	Follow bool
	// Approver tells the server that a human is here to answer approvals.
	Approver bool
	// Away is called when the stream breaks. It resumes by itself.
	Away func()
}

// Events hands a run's events to visit, in order and each once, whatever happens to the server meanwhile.
func (c *Client) Events(ctx context.Context, s Stream, visit func(run.Event)) error {
	query := url.Values{"approver": {strconv.FormatBool(s.Approver)}}
	return follow(ctx, c, s, query, []string{"runs", s.RunID, "events"}, func(e run.Event) int64 { visit(e); return e.Seq })
}

// Feed is Events for a workspace's domain events.
func (c *Client) Feed(ctx context.Context, workspace string, s Stream, visit func(automation.DomainEvent)) error {
	return follow(ctx, c, s, url.Values{"workspace": {workspace}}, []string{"feed"}, func(n automation.DomainEvent) int64 { visit(n); return n.Seq })
}

// Changes calls changed at once, and then whenever lists are worth reading again, or the server has gone.
func (c *Client) Changes(ctx context.Context, changed func()) error {
	return Patiently(ctx, func() {}, func() error {
		defer changed()
		return stream(ctx, c, "changes", func(struct{}) { changed() })
	})
}

// follow resumes after the seq that visit returned last.
func follow[T any](ctx context.Context, c *Client, s Stream, query url.Values, path []string, visit func(T) (seq int64)) error {
	return Patiently(ctx, s.Away, func() error {
		query["after"], query["follow"] = []string{strconv.FormatInt(s.After, 10)}, []string{strconv.FormatBool(s.Follow)}
		return stream(ctx, c, Route(query, path...), func(item T) { s.After = visit(item) })
	})
}

func stream[T any](ctx context.Context, c *Client, route string, visit func(T)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(stallLimit, cancel)
	defer stalled.Stop()
	response, err := c.open(ctx, request{method: http.MethodGet, route: route})
	if err != nil {
		return err
	}
	defer response.Close()
	for lines := bufio.NewReader(response); ; stalled.Reset(stallLimit) {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return io.ErrUnexpectedEOF
		}
		stalled.Stop() // a slow reader of our own output is no stall
		if string(line) == ": end\n" {
			return nil
		}
		if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
			var event T
			if err := json.Unmarshal(data, &event); err != nil {
				return err
			}
			visit(event)
		}
	}
}

// Result returns the last attempt of a run's chain once that has closed.
func (c *Client) Result(ctx context.Context, runID string, away func()) (last run.Log, err error) {
	for err == nil && !last.Closed() {
		err = Patiently(ctx, away, func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, 2*stallLimit)
			defer cancel()
			last, err = Get[run.Log](ctx, c, Route(url.Values{"wait": {"true"}}, "runs", runID, "result"))
			return err
		})
	}
	return last, err
}
