package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// sequence is a numbered series that can be followed.
type sequence[T any] struct {
	topic store.Topic
	page  func(after int64) ([]T, error)
	// place returns an item's seq, and whether it is the last that there will ever be.
	place func(T) (seq int64, last bool)
	// over, which is called now and then, reports whether nothing more will be added.
	over func() bool
}

// serveSequence sends the items after a seq as server-sent events, and goes on unless follow is false.
// A stream that is whole ends with a comment that says so: a client that misses it resumes after its last id.
// So once the stream has begun, an error only has to end it.
func serveSequence[T any](s *server, w http.ResponseWriter, r *http.Request, items sequence[T]) error {
	after, err := strconv.ParseInt(cmp.Or(r.Header.Get("Last-Event-ID"), r.FormValue("after"), "0"), 10, 64)
	if err != nil || after < 0 {
		return run.Invalidf("after must be the seq of an event, or 0")
	}
	changed, stop := s.DB.Watch(items.topic)
	defer stop()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	keepAlive := time.NewTicker(run.ApproverLease / 3)
	defer keepAlive.Stop()

	for over := items.over(); ; {
		last, ok := items.write(w, &after)
		if ok && (last || over || r.FormValue("follow") == "false") {
			_, _ = io.WriteString(w, ": end\n\n")
			return nil
		}
		if !ok || http.NewResponseController(w).Flush() != nil {
			return nil
		}
		select {
		case <-changed:
		case <-keepAlive.C:
			// A member who has been removed, or given a new token, stops hearing.
			if _, err := s.authenticate(r); err != nil {
				return nil //nolint:nilerr // see above
			}
			_, _ = io.WriteString(w, ":\n\n")
			over = items.over()
		case <-r.Context().Done():
			return nil
		}
	}
}

func (items sequence[T]) write(w io.Writer, after *int64) (last, ok bool) {
	for {
		page, err := items.page(*after)
		if err != nil || len(page) == 0 {
			return last, err == nil
		}
		for _, item := range page {
			*after, last = items.place(item)
			data, err := json.Marshal(item)
			if err == nil {
				_, err = fmt.Fprintf(w, "id: %d\ndata: %s\n\n", *after, data)
			}
			if err != nil {
				return last, false
			}
		}
	}
}
