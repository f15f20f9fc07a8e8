package server

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// stream is a source of server-sent events.
type stream struct {
	topics []store.Topic
	// send writes what is new, and reports whether nothing more will come. It is called at the start, when a topic has woken,
	// and, with idle set, now and then in between.
	send func(idle bool) (ended bool, err error)
	// approves, if set, is the chain, or the user's runs, whose approvals the follower is there to answer.
	approves string
	// linger is how long the follower still counts as there after leaving.
	linger time.Duration
}

// serveStream goes on for as long as the stream does, unless follow is false. A stream that is whole ends with a comment
// that says so, and a client that misses it asks again. So an error only has to end the answer.
func (s *server) serveStream(w http.ResponseWriter, r *http.Request, source stream) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	if s.follow(w, r, source) == nil {
		_, _ = io.WriteString(w, ": end\n\n")
	}
}

// follow returns nil once it has sent all that was asked for.
func (s *server) follow(w http.ResponseWriter, r *http.Request, source stream) error {
	ctx := r.Context()
	changed, stop := s.DB.Watch(source.topics...)
	defer stop()
	present, leave := s.approver(ctx, source.approves)
	defer func() { time.AfterFunc(source.linger, leave) }()
	present()
	keepAlive := time.NewTicker(run.ApproverLease / 3)
	defer keepAlive.Stop()
	for idle := false; ; {
		if ended, err := source.send(idle); err != nil || ended || r.FormValue("follow") == "false" {
			return err
		}
		if err := http.NewResponseController(w).Flush(); err != nil {
			return err
		}
		select {
		case <-changed:
			idle = false
		case <-keepAlive.C:
			if s.revoked(r) {
				return errUnauthorized
			}
			idle = true
			_, _ = io.WriteString(w, ":\n\n")
			present()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// approver counts a follower as somebody who can answer the subject's approvals, for as long as present is called.
func (s *server) approver(ctx context.Context, subject string) (present, leave func()) {
	if subject == "" {
		return func() {}, func() {}
	}
	ctx, id := context.WithoutCancel(ctx), uuid.NewString()
	present = func() {
		_ = s.DB.Write(ctx, func(tx *store.Tx) error {
			// The lease that covered the time from the request to this attachment is no longer needed.
			return cmp.Or(tx.LeaseApprover(ctx, id, subject, time.Now().Add(run.ApproverLease)), tx.ReleaseApprover(ctx, subject))
		})
	}
	return present, func() {
		select {
		case <-s.Stopping: // the follower will be back, and the next server keeps its place
		default:
			_ = s.DB.Write(ctx, func(tx *store.Tx) error { return tx.ReleaseApprover(ctx, id) })
		}
	}
}
