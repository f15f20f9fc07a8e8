package server

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/approval"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) events(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	found, err := s.findRun(r)
	if err != nil {
		return err
	}
	present := func() {}
	if r.FormValue("approver") == "true" && who(ctx).answersFor(found) {
		var leave func()
		present, leave = s.approver(ctx, found.ChainID)
		defer leave()
	}
	return s.serveSequence(w, r, sequence{
		topic: store.RunTopic(found.ID), present: present,
		page:  func(after int64) (store.Page, error) { return s.DB.Events(ctx, found.ID, after) },
		ended: func() (bool, error) { return s.DB.Ended(ctx, found.ID) },
	})
}

func (s *server) feed(w http.ResponseWriter, r *http.Request) error {
	p, err := s.locate(r.Context(), scope(r))
	if err != nil {
		return err
	}
	present := func() {}
	if r.FormValue("approver") == "true" {
		var leave func()
		present, leave = s.approver(r.Context(), approval.RunsOf(who(r.Context()).ID))
		defer leave()
	}
	return s.serveSequence(w, r, sequence{
		topic: store.FeedTopic(p.workspace.ID), present: present,
		page:  func(after int64) (store.Page, error) { return s.DB.Feed(r.Context(), p.workspace.ID, after) },
		ended: func() (bool, error) { return false, nil },
	})
}

// approver counts the follower as somebody who can answer the approvals of a chain, or of a user's runs, for as long as present is called.
func (s *server) approver(ctx context.Context, subject string) (present, leave func()) {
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
