package server

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// changeInterval is the least time between two events of /v1/changes. All changes within it are reported as one.
	changeInterval = 200 * time.Millisecond
	// consoleLinger keeps a console present as an approver during a reload, a reconnection, or a hand-over between its tabs.
	// Without it, an approval that is requested in such a gap would be denied.
	consoleLinger = 5 * time.Second
)

type runEventsInput struct {
	OnRun
	Resumable
	Approver bool `query:"approver" doc:"true counts the follower as somebody who can answer the run's approvals."`
}

func (s *server) streamRunEvents(w http.ResponseWriter, r *http.Request, in *runEventsInput) error {
	ctx := r.Context()
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return err
	}
	pages, err := newPageWriter(w, in.Resumable, func(after int64) (store.Page, error) { return s.DB.Events(ctx, found.ID, after) })
	if err != nil {
		return err
	}
	send := func(bool) (bool, error) {
		// The end is checked before the events are read. The other way round, the run could write its last events and end
		// between the two reads, and the stream would close without them.
		ended, errEnded := s.DB.Ended(ctx, found.ID)
		errPages := pages.writeNew()
		return ended, errors.Join(errEnded, errPages)
	}
	source := stream{user: in.user, follow: in.Follow, topics: []store.Topic{store.RunTopic(found.ID)}, send: send}
	if in.Approver && in.user.answersFor(found) {
		source.approves = found.ChainID
	}
	s.serveStream(ctx, w, source)
	return nil
}

type feedInput struct {
	Resumable
	InWorkspace
}

func (s *server) streamFeed(w http.ResponseWriter, r *http.Request, in *feedInput) error {
	ctx := r.Context()
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return err
	}
	feed := s.Automations.Feed(workspace.ID, in.user.ID)
	pages, err := newPageWriter(w, in.Resumable, func(after int64) (store.Page, error) { return feed.Page(ctx, after) })
	if err != nil {
		return err
	}
	send := func(bool) (bool, error) { return false, pages.writeNew() }
	s.serveStream(ctx, w, stream{user: in.user, follow: in.Follow, topics: []store.Topic{store.FeedTopic(workspace.ID)}, send: send})
	return nil
}

type changesInput struct {
	Request
	Follow   bool `query:"follow" default:"true" doc:"false ends the stream after its first event."`
	Approver bool `query:"approver" doc:"true counts the follower as somebody who can answer all the approvals that they may."`
}

// streamChanges tells a client when to read its lists again: once at the start, and then whenever something has changed in a
// workspace that its user can see. The events carry no data, so there is nothing to resume.
func (s *server) streamChanges(w http.ResponseWriter, r *http.Request, in *changesInput) error {
	var notBefore time.Time
	send := func(keepAlive bool) (bool, error) {
		if keepAlive {
			return false, nil
		}
		time.Sleep(time.Until(notBefore))
		notBefore = time.Now().Add(changeInterval)
		_, err := io.WriteString(w, "data: {}\n\n")
		return false, err
	}
	source := stream{user: in.user, follow: in.Follow, send: send}
	if in.user.isOwner() {
		source.topics = []store.Topic{store.AnyWorkspace}
	}
	for _, id := range in.user.WorkspaceIDs {
		source.topics = append(source.topics, store.WorkspaceTopic(id))
	}
	if in.Approver {
		source.approves = approval.RunsOf(in.user.ID)
		source.linger = consoleLinger
	}
	s.serveStream(r.Context(), w, source)
	return nil
}
