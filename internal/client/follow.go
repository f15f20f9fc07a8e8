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

	"github.com/dispatch/dispatch/internal/run"
)

const (
	retryInterval = 200 * time.Millisecond
	// stallLimit is many of the server's keep-alives.
	stallLimit = 30 * time.Second
)

// Patiently repeats try until it succeeds or is refused. away is told, once, if the server could not be reached meanwhile.
func Patiently(ctx context.Context, away func(), try func() error) error {
	for told := false; ; told = true {
		err := try()
		if err == nil || IsMistake(err) || ctx.Err() != nil {
			return err
		}
		if !told {
			away()
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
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
	return Patiently(ctx, s.Away, func() error {
		return c.stream(ctx, s, func(event run.Event) {
			s.After = event.Seq
			visit(event)
		})
	})
}

func (c *Client) stream(ctx context.Context, s Stream, visit func(run.Event)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(stallLimit, cancel)
	defer stalled.Stop()
	query := url.Values{"after": {strconv.FormatInt(s.After, 10)}, "follow": {strconv.FormatBool(s.Follow)}, "approver": {strconv.FormatBool(s.Approver)}}
	response, err := c.open(ctx, http.MethodGet, Route(query, "runs", s.RunID, "events"), nil)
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
			var event run.Event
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
