package server

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// sequence is a numbered series that can be followed.
type sequence struct {
	topic store.Topic
	page  func(after int64) (store.Page, error)
	// ended reports whether nothing more will be added.
	ended func() (bool, error)
	// present is called at the start, and now and then for as long as the follower is there.
	present func()
}

// serveSequence sends the items after a seq as server-sent events, and goes on unless follow is false.
// A stream that is whole ends with a comment that says so: a client that misses it resumes after its last id.
// So once the stream has begun, an error only has to end it.
func (s *server) serveSequence(w http.ResponseWriter, r *http.Request, items sequence) error {
	after, err := strconv.ParseInt(cmp.Or(r.Header.Get("Last-Event-ID"), r.FormValue("after"), "0"), 10, 64)
	if err != nil || after < 0 {
		return run.Invalidf("after must be the seq of an event, or 0")
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	if s.follow(w, r, items, after) == nil {
		_, _ = io.WriteString(w, ": end\n\n")
	}
	return nil
}

// follow returns nil once it has sent all that was asked for.
func (s *server) follow(w http.ResponseWriter, r *http.Request, items sequence, after int64) error {
	changed, stop := s.DB.Watch(items.topic)
	defer stop()
	keepAlive := time.NewTicker(run.ApproverLease / 3)
	defer keepAlive.Stop()
	for items.present(); ; {
		ended, err := items.ended() // before the items, so that none comes between
		if err != nil {
			return err
		}
		if after, err = items.send(w, after); err != nil || ended || r.FormValue("follow") == "false" {
			return err
		}
		if err := http.NewResponseController(w).Flush(); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-keepAlive.C:
			// A member who has been removed, or given a new token, stops hearing.
			if _, err := s.authenticate(r); err != nil {
				return err
			}
			_, _ = io.WriteString(w, ":\n\n")
			items.present()
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
}

// send writes all that is stored after a seq, and returns the last seq that it wrote.
func (items sequence) send(w io.Writer, after int64) (int64, error) {
	for {
		page, err := items.page(after)
		if err != nil {
			return after, err
		}
		var text []byte
		for _, item := range page {
			text, after = fmt.Appendf(text, "id: %d\ndata: %s\n\n", item.Seq, item.JSON), item.Seq
		}
		if _, err := w.Write(text); err != nil || !page.Full() {
			return after, err
		}
	}
}
