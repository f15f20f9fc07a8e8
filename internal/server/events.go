package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// events serves a run's events after a seq as server-sent events, and goes on until done unless follow is false.
// A stream that is whole ends with a comment that says so: a client that misses it resumes after its last id.
func (s *server) events(w http.ResponseWriter, r *http.Request) error {
	found, err := s.findRun(r)
	if err != nil {
		return err
	}
	after, err := strconv.ParseInt(cmp.Or(r.Header.Get("Last-Event-ID"), r.FormValue("after"), "0"), 10, 64)
	if err != nil || after < 0 {
		return run.Invalidf("after must be the seq of an event, or 0")
	}
	ctx := r.Context()
	changed, stop := s.DB.Watch(store.RunTopic(found.ID))
	defer stop()
	present := func() {}
	if r.FormValue("approver") == "true" {
		var leave func()
		present, leave = s.approver(ctx, found)
		defer leave()
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	keepAlive := time.NewTicker(run.ApproverLease / 3)
	defer keepAlive.Stop()

	// From here on an error can only end the stream, and the client then resumes.
	for closed := found.Closed(); ; {
		var done bool
		if after, done, err = s.writeEvents(ctx, w, found.ID, after); err != nil {
			return nil //nolint:nilerr // see above
		}
		if done || closed || r.FormValue("follow") == "false" {
			_, _ = io.WriteString(w, ": end\n\n")
			return nil
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-keepAlive.C:
			_, _ = io.WriteString(w, ":\n\n")
			present()
			// A client that asked for events past the end never sees done.
			now, _ := s.DB.Run(ctx, found.ID)
			closed = now.Closed()
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *server) writeEvents(ctx context.Context, w io.Writer, runID string, after int64) (last int64, done bool, err error) {
	for {
		events, err := s.DB.Events(ctx, runID, after)
		if err != nil || len(events) == 0 {
			return after, done, err
		}
		for _, event := range events {
			data, err := json.Marshal(event)
			if err == nil {
				_, err = fmt.Fprintf(w, "id: %d\ndata: %s\n\n", event.Seq, data)
			}
			if err != nil {
				return after, done, err
			}
			after, done = event.Seq, event.Type == run.EventDone
		}
	}
}

// approver counts the follower as somebody who can answer approvals in the run's space, for as long as present is called.
func (s *server) approver(ctx context.Context, r run.Run) (present, leave func()) {
	ctx, id := context.WithoutCancel(ctx), uuid.NewString()
	present = func() {
		_ = s.DB.Write(ctx, func(tx *store.Tx) error {
			// The lease that covered the time from the request to this attachment is no longer needed.
			return cmp.Or(tx.LeaseApprover(ctx, id, r.SpaceID, time.Now().Add(run.ApproverLease)), tx.ReleaseApprover(ctx, r.ChainID))
		})
	}
	present()
	return present, func() {
		select {
		case <-s.Stopping: // the follower will be back, and the next server keeps its place
		default:
			_ = s.DB.Write(ctx, func(tx *store.Tx) error { return tx.ReleaseApprover(ctx, id) })
		}
	}
}
