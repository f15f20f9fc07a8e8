package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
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
	// stallLimit is how long a stream may be silent before it counts as broken. The server sends many keep-alives in that time.
	stallLimit = 30 * time.Second
)

// Patiently calls try until it succeeds, the server refuses it, or ctx ends. It calls away once, after the first failure.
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
	// After is the seq of the last event that the caller already has.
	After int64
	// Follow waits for new events, until the run's last one. Without it, the stream ends after the events that exist now.
	Follow bool
	// Approver tells the server that a human is here to answer approvals.
	Approver bool
	// Away is called when the connection breaks. The stream then resumes by itself.
	Away func()
}

// Events passes a run's events to visit, in order and each once, even if the server restarts meanwhile.
func (c *Client) Events(ctx context.Context, s Stream, visit func(run.Event)) error {
	query := url.Values{"approver": {strconv.FormatBool(s.Approver)}}
	return follow(ctx, c, s, query, []string{"runs", s.RunID, "events"}, func(event run.Event) int64 {
		visit(event)
		return event.Seq
	})
}

// Feed is Events for a workspace's domain events.
func (c *Client) Feed(ctx context.Context, workspace string, s Stream, visit func(automation.DomainEvent)) error {
	query := url.Values{"workspace": {workspace}}
	return follow(ctx, c, s, query, []string{"feed"}, func(event automation.DomainEvent) int64 {
		visit(event)
		return event.Seq
	})
}

// Changes calls changed at the start, whenever data on the server has changed, and whenever the connection breaks.
func (c *Client) Changes(ctx context.Context, changed func()) error {
	return Patiently(ctx, func() {}, func() error {
		defer changed()
		return readStream(ctx, c, "changes", func(struct{}) { changed() })
	})
}

// follow reads a stream of numbered events. If the connection breaks, it resumes after the last seq that visit returned.
func follow[T any](ctx context.Context, c *Client, s Stream, query url.Values, path []string, visit func(T) (seq int64)) error {
	return Patiently(ctx, s.Away, func() error {
		query.Set("after", strconv.FormatInt(s.After, 10))
		query.Set("follow", strconv.FormatBool(s.Follow))
		return readStream(ctx, c, Route(query, path...), func(item T) { s.After = visit(item) })
	})
}

// readStream reads server-sent events from one connection. It returns nil only if the server marked the end of the stream.
func readStream[T any](ctx context.Context, c *Client, route string, visit func(T)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(stallLimit, cancel)
	defer stalled.Stop()
	response, err := c.open(ctx, request{method: http.MethodGet, route: route})
	if err != nil {
		return err
	}
	defer response.Close()
	lines := bufio.NewReader(response)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return io.ErrUnexpectedEOF
		}
		// The timer is off while visit runs. That can block for long, as when the output goes to a pager, and is no fault of the server.
		stalled.Stop()
		if string(line) == ": end\n" {
			return nil
		}
		if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
			var event T
			if err := json.Unmarshal(data, &event); err != nil {
				return fmt.Errorf("decode an event: %w", err)
			}
			visit(event)
		}
		stalled.Reset(stallLimit)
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
