package server

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

func TestAConsoleStaysAnApproverOverAReload(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	synctest.Test(t, func(t *testing.T) {
		rig.t = t
		ctx, leave := context.WithCancel(t.Context())
		go rig.serve(rig.request(ownerToken, "GET /v1/changes?approver=true", "").WithContext(ctx))
		after := func(wait time.Duration, when string, want bool) {
			time.Sleep(wait)
			if present, err := rig.db.HasApprover(t.Context(), approval.RunsOf(run.Owner)); err != nil || present != want {
				t.Errorf("%s, an approver is present: %t, %v", when, present, err)
			}
		}
		after(3*run.ApproverLease-time.Millisecond, "while it is open", true)
		leave()
		after(consoleLinger-time.Second, "soon after it has left", true)
		after(time.Second+time.Millisecond, "later", false)
	})
}

func TestAMemberWhoIsTakenOutStopsHearing(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	synctest.Test(t, func(t *testing.T) {
		rig.t = t
		ctx := t.Context()
		workspace, err := rig.db.Workspace(ctx, store.DefaultWorkspace)
		if err != nil {
			t.Fatal(err)
		}
		// Each step also publishes a domain event.
		step := func(workspaceID, event string) {
			err := rig.db.Write(ctx, func(tx *store.Tx) error {
				tx.Publish(automation.DomainEvent{Type: automation.TicketChanged, WorkspaceID: workspace.ID, TicketID: event})
				return tx.PutMember(ctx, team.Member{ID: "eve", Name: "eve", WorkspaceIDs: []string{workspaceID}}, "eve's")
			})
			if err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		step(workspace.ID, "before")
		answer := httptest.NewRecorder()
		go rig.handler.ServeHTTP(answer, rig.request("eve's", "GET /v1/feed", ""))
		synctest.Wait()
		step("another", "meanwhile")
		time.Sleep(run.ApproverLease)
		step("another", "after")
		if heard := answer.Body.String(); !strings.Contains(heard, "before") || strings.Contains(heard, "after") || strings.Contains(heard, ": end") {
			t.Errorf("the member heard %q", heard)
		}
	})
}
