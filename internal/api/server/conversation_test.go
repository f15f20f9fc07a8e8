package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// messageOf returns the body of a message to the space s.
func messageOf(text string) string {
	return asJSON(api.Submission{Request: run.Request{Space: "s", Prompt: text}})
}

// refuses makes a bad request as the owner, and checks the reason that it gets.
func (rig *apiRig) refuses(line, body, why string) {
	rig.t.Helper()
	if refusal := rig.expect(http.StatusBadRequest, ownerToken, line, body); !strings.Contains(refusal, why) {
		rig.t.Errorf("%s %s gave %s, want %q", line, body, refusal, why)
	}
}

func TestNearMissesAreUnderstoodOrRefused(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	var note string
	for _, text := range []string{"a", "b", "c", "d", "done laundry", "done #1", "Done 1, #3."} {
		note = answer[automation.Receipt](rig, ownerToken, "POST /v1/messages", messageOf("/todo "+text)).Note
	}
	if note != "1. c\n2. done laundry" {
		t.Errorf("the list is %q", note)
	}
	agent := answer[[]struct{ Name string }](rig, ownerToken, "GET /v1/agents", "")[0].Name
	for text, why := range map[string]string{
		"/todo done":            "say which",
		"/todo done 1 and more": "say which",
		"/todo done 1 3":        "no item 3",
		"@" + agent + "x: look": "did you mean @" + agent,
	} {
		rig.refuses("POST /v1/messages", messageOf(text), why)
	}
	if started := rig.count("runs"); started != 0 {
		t.Errorf("%d runs were started", started)
	}
	for _, text := range []string{`\@` + agent + "x look", "@somebody says so", "Ask @" + agent + "x"} {
		rig.expect(http.StatusOK, ownerToken, "POST /v1/messages", messageOf(text))
	}
}

func TestADiscardedPlanLeavesPlanMode(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	id := answer[automation.Receipt](rig, ownerToken, "POST /v1/messages", messageOf("/plan it")).Runs[0].ID
	discard := "POST /v1/runs/" + id + "/discard-plan"
	rig.refuses(discard, "", "nothing to discard")
	must(rig.db.UpdateRun(t.Context(), id, func(r *run.Run) { r.Plan = &run.Plan{Goal: "Ship"} }))
	rig.fail(id)
	if discarded := answer[api.Run](rig, ownerToken, discard, ""); discarded.DiscardedBy == "" {
		t.Errorf("got %+v", discarded)
	}
	rig.refuses("POST /v1/runs/"+id+"/approve-plan", "{}", "discarded the plan")
	if mode := answer[run.Space](rig, ownerToken, "GET /v1/spaces/s", "").Mode; mode != run.Chat {
		t.Errorf("the space is in %s mode", mode)
	}

	rig.refuses("POST /v1/spaces/s/mode", `"idle"`, "unknown mode")
	rig.expect(http.StatusOK, ownerToken, "POST /v1/spaces/s/mode", `"review"`)
	if next := answer[automation.Receipt](rig, ownerToken, "POST /v1/messages", messageOf("Look")).Runs[0]; next.Mode != run.Review {
		t.Errorf("the next run is in %s mode", next.Mode)
	}
}

func TestRetriedRunsAreToldFromThoseThatWait(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	ids := map[string]string{}
	for _, word := range []string{"retried", "retryable"} {
		ids[word] = answer[api.Run](rig, ownerToken, "POST /v1/runs", `{"request":{"prompt":"x","budgetCents":40}}`).ID
		rig.fail(ids[word])
	}
	rig.expect(http.StatusOK, ownerToken, "POST /v1/runs/"+ids["retried"]+"/retry", "{}")
	for word, id := range ids {
		found := answer[[]api.Run](rig, ownerToken, "GET /v1/runs?status="+word, "")
		if len(found) != 1 || found[0].ID != id || found[0].SuggestedLimits.BudgetCents != 80 {
			t.Errorf("%s finds %+v", word, found)
		}
	}
}

func TestThingsCanBeTakenOffATicket(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, rig *apiRig) {
		rig.refuses("POST /v1/tickets", fmt.Sprintf(`{"title":%q}`, strings.Repeat("é", 201)), "201 characters")
		title := strings.Repeat("é", 200)
		first := answer[automation.Ticket](rig, ownerToken, "POST /v1/tickets", fmt.Sprintf(`{"title":%q}`, title))
		if first.Title != title {
			t.Errorf("the title became %q", first.Title)
		}
		agent := answer[[]struct{ Name string }](rig, ownerToken, "GET /v1/agents", "")[0].Name
		second := answer[automation.Ticket](rig, ownerToken, "POST /v1/tickets", fmt.Sprintf(`{"title":"b","body":"x","assignee":%q,"dependsOn":[%q]}`, agent, first.ID))
		edit := "POST /v1/tickets/" + second.ID
		rig.refuses(edit, `{"remove":{"dependsOn":["other"]}}`, "does not depend")

		started := answer[automation.Ticket](rig, ownerToken, edit, fmt.Sprintf(`{"remove":{"body":true,"dependsOn":[%q]}}`, first.ID))
		if started.Status != automation.TicketInProgress || started.Body != "" || len(started.DependsOn) != 0 {
			t.Fatalf("with nothing to wait for, the ticket is %+v", started)
		}
		if left := answer[automation.Ticket](rig, ownerToken, edit, `{"remove":{"assignee":true}}`); left.Status != automation.TicketOpen || left.Assignee != "" {
			t.Errorf("with no assignee, the ticket is %+v", left)
		}
		if must(rig.db.Run(t.Context(), started.RunID)).StoppedBy == "" {
			t.Error("its run was not stopped")
		}
		// The link has gone from the search for cycles too.
		rig.expect(http.StatusOK, ownerToken, "POST /v1/tickets/"+first.ID, fmt.Sprintf(`{"dependsOn":[%q]}`, second.ID))
	})
}
