package server

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) events(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	found, err := s.findRun(r)
	if err != nil {
		return err
	}
	sendPages, err := pager(w, r, func(after int64) (store.Page, error) { return s.DB.Events(ctx, found.ID, after) })
	if err != nil {
		return err
	}
	source := stream{topics: []store.Topic{store.RunTopic(found.ID)}, send: func(bool) (bool, error) {
		ended, err := s.DB.Ended(ctx, found.ID) // before the events, so that none comes between
		return ended, cmp.Or(err, sendPages())
	}}
	if r.FormValue("approver") == "true" && who(ctx).answersFor(found) {
		source.approves = found.ChainID
	}
	s.serveStream(w, r, source)
	return nil
}

func (s *server) feed(w http.ResponseWriter, r *http.Request) error {
	p, err := s.locate(r.Context(), scope(r))
	if err != nil {
		return err
	}
	var scanned int64
	sendPages, err := pager(w, r, func(after int64) (store.Page, error) {
		return s.visibleFeed(r.Context(), p.workspace.ID, after, &scanned)
	})
	if err != nil {
		return err
	}
	s.serveStream(w, r, stream{topics: []store.Topic{store.FeedTopic(p.workspace.ID)}, send: func(bool) (bool, error) { return false, sendPages() }})
	return nil
}

// pager returns a function that writes the items which have been stored since its last call, or since the seq that the request names.
func pager(w io.Writer, r *http.Request, read func(after int64) (store.Page, error)) (func() error, error) {
	after, err := strconv.ParseInt(cmp.Or(r.Header.Get("Last-Event-ID"), r.FormValue("after"), "0"), 10, 64)
	if err != nil || after < 0 {
		return nil, run.Invalidf("after must be the seq of an event, or 0")
	}
	return func() error {
		for {
			page, err := read(after)
			if err != nil {
				return err
			}
			var text []byte
			for _, item := range page {
				text, after = fmt.Appendf(text, "id: %d\ndata: %s\n\n", item.Seq, item.JSON), item.Seq
			}
			if _, err := w.Write(text); err != nil || !page.Full() {
				return err
			}
		}
	}, nil
}

// changeInterval is the least time between two events of a stream of changes. What happens meanwhile counts as one change.
const changeInterval = 200 * time.Millisecond

// consoleLinger covers a reload, a reconnection, and one tab's taking over from another. An approval that was asked for in such a gap would be denied.
const consoleLinger = 5 * time.Second

// changes tells a client when to read its lists again: at once, and then whenever a workspace that it sees has changed.
// The events carry nothing, so there is nothing to resume.
func (s *server) changes(w http.ResponseWriter, r *http.Request) error {
	a := who(r.Context())
	var next time.Time
	source := stream{send: func(idle bool) (_ bool, err error) {
		if !idle {
			time.Sleep(time.Until(next))
			next = time.Now().Add(changeInterval)
			_, err = io.WriteString(w, "data: {}\n\n")
		}
		return false, err
	}}
	if a.owner() {
		source.topics = []store.Topic{store.AnyWorkspace}
	}
	for _, id := range a.WorkspaceIDs {
		source.topics = append(source.topics, store.WorkspaceTopic(id))
	}
	if r.FormValue("approver") == "true" {
		source.approves, source.linger = approval.RunsOf(a.ID), consoleLinger
	}
	s.serveStream(w, r, source)
	return nil
}
