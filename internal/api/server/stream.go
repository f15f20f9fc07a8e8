package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	eventStreamMedia = "text/event-stream"
	// keepAliveInterval is short enough for an approver's lease to outlast a missed renewal.
	keepAliveInterval = run.ApproverLease / 3
)

// stream is a source of server-sent events for one client.
type stream struct {
	user actor
	// follow keeps the stream open for new events. Without it, the stream ends after those that exist now.
	follow bool
	// topics are the database notifications that announce new events.
	topics []store.Topic
	// send writes the events that are new, and reports whether the stream is complete. It is called at the start, after each
	// notification, and with keepAlive set after each keep-alive.
	send func(keepAlive bool) (complete bool, err error)
	// approves, if set, makes the client count as present to answer approvals. It is a subject of approval.NewApprover.
	approves string
	// linger is how long the client still counts as present after it has disconnected.
	linger time.Duration
}

// serveStream sends a stream until it is complete or fails. A complete stream ends with the comment ": end". A client that does
// not get this comment reconnects and resumes, so after a failure it is enough to end the response.
func (s *server) serveStream(ctx context.Context, w http.ResponseWriter, source stream) {
	w.Header().Set("Content-Type", eventStreamMedia)
	w.Header().Set("Cache-Control", "no-store")
	if err := s.sendEvents(ctx, w, source); err == nil {
		_, _ = io.WriteString(w, ": end\n\n")
	}
}

// sendEvents returns nil once it has sent everything that the client asked for.
func (s *server) sendEvents(ctx context.Context, w http.ResponseWriter, source stream) error {
	changed, stopWatching := s.DB.Watch(source.topics...)
	defer stopWatching()
	renewPresence, leave := s.presence(ctx, source.approves)
	defer func() { time.AfterFunc(source.linger, leave) }()
	renewPresence()
	ticker := time.NewTicker(keepAliveInterval)
	defer ticker.Stop()

	keepAlive := false
	for {
		complete, err := source.send(keepAlive)
		if err != nil {
			return err
		}
		if complete || !source.follow {
			return nil
		}
		if err := http.NewResponseController(w).Flush(); err != nil {
			return err
		}
		select {
		case <-changed:
			keepAlive = false
		case <-ticker.C:
			if s.accessRevoked(ctx, source.user) {
				return errUnauthorized
			}
			keepAlive = true
			_, _ = io.WriteString(w, ":\n\n") // the next flush reports a failure
			renewPresence()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// presence returns the functions that keep and end a client's presence as an approver. For an empty subject they do nothing.
// Both ignore errors: a failed renewal is repeated at the next keep-alive, and a lease that is not ended runs out.
func (s *server) presence(ctx context.Context, subject string) (renew, leave func()) {
	if subject == "" {
		return func() {}, func() {}
	}
	ctx = context.WithoutCancel(ctx)
	approver := approval.NewApprover(s.DB, subject)
	renew = func() { _ = approver.Renew(ctx) }
	leave = func() {
		select {
		case <-s.Stopping:
			// The client will reconnect to the next server. Keeping its lease stops approvals from being denied in between.
		default:
			_ = approver.Leave(ctx)
		}
	}
	return renew, leave
}

// pageWriter writes numbered events from the database, and remembers how far it has come.
type pageWriter struct {
	w    io.Writer
	read func(after int64) (store.Page, error)
	// after is the seq of the last event that the client has.
	after int64
}

// newPageWriter starts after the seq that the request names.
func newPageWriter(w io.Writer, from Resumable, read func(after int64) (store.Page, error)) (*pageWriter, error) {
	pages := &pageWriter{w: w, read: read, after: from.After}
	if from.LastEventID == "" {
		return pages, nil
	}
	after, err := strconv.ParseInt(from.LastEventID, 10, 64)
	if err != nil || after < 0 {
		return nil, run.Invalidf("after must be the seq of an event, or 0")
	}
	pages.after = after
	return pages, nil
}

// writeNew writes all events that have been stored since its last call.
func (p *pageWriter) writeNew() error {
	for {
		page, err := p.read(p.after)
		if err != nil {
			return err
		}
		var text []byte
		for _, item := range page {
			text = fmt.Appendf(text, "id: %d\ndata: %s\n\n", item.Seq, item.JSON)
			p.after = item.Seq
		}
		if _, err := p.w.Write(text); err != nil {
			return err
		}
		if !page.Full() {
			return nil
		}
	}
}
