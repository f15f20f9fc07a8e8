package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
)

func TestAnAttemptSetIsAcceptedOnceAndWhole(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, rig *apiRig) {
		const body = `{"request":{"prompt":"Mend it","space":"try","attempts":2,"models":["anthropic/a","anthropic/b"]}}`
		first := rig.withKey("key", ownerToken, "POST /v1/attempts", body).Body.String()
		if again := rig.withKey("key", ownerToken, "POST /v1/attempts", body).Body.String(); again != first {
			t.Errorf("the first answer was %s, and the second %s", first, again)
		}
		var ranking attempts.Ranking
		if err := json.Unmarshal([]byte(first), &ranking); err != nil || ranking.Set == nil {
			t.Fatalf("got %s", first)
		}
		var got []string
		for _, entry := range ranking.Entries {
			got = append(got, fmt.Sprint(entry.Run.Candidate.Number, " ", entry.Run.SpaceName, " ", entry.Run.Model.Name()))
		}
		if diff := cmp.Diff([]string{"1 try-1 a", "2 try-2 a", "3 try-3 b", "4 try-4 b"}, got); diff != "" {
			t.Errorf("the runs (-want +got):\n%s", diff)
		}

		for request, why := range map[string]string{
			`"prompt":"x","models":["anthropic/a","gemini/b"]`: "no API key", // The first run has been stored by then.
			`"prompt":"x","attempts":2,"space":"try"`:          "there is a space try-1",
			`"prompt":"x","attempts":2,"space":"try-1"`:        "dispatch fork",
			`"prompt":"x","attempts":11`:                       "from 1 to 10",
			`"prompt":"x","attempts":-1`:                       "from 1 to 10",
			`"prompt":"x","model":"opus","models":["haiku"]`:   "both model and models",
			`"prompt":"x","models":["haiku",""]`:               "is empty",
			`"prompt":"/goal Finish","attempts":2`:             "cannot have several attempts",
			`"prompt":"/compact","attempts":2`:                 "cannot have several attempts",
		} {
			if refusal := rig.expect(http.StatusBadRequest, ownerToken, "POST /v1/attempts", `{"request":{`+request+`}}`); !strings.Contains(refusal, why) {
				t.Errorf("%s gave %s", request, refusal)
			}
		}
		for _, route := range []string{"runs", "messages"} {
			rig.expect(http.StatusBadRequest, ownerToken, "POST /v1/"+route, `{"request":{"prompt":"x","attempts":2}}`)
		}

		if counts := []int{rig.count("attempts"), rig.count("spaces"), rig.count("runs")}; !slices.Equal(counts, []int{1, 4, 4}) {
			t.Errorf("the numbers of sets, spaces and runs are %v", counts)
		}
		if outbox := must(rig.db.OutboxMessages(t.Context())); len(outbox) != 1 || outbox[0].WorkflowID != ranking.Set.WorkflowID {
			t.Errorf("the outbox has %+v", outbox)
		}
	})
}

func TestTheRunsOfASetAndTheirRetriesShareOneBudget(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, rig *apiRig) {
		ctx := t.Context()
		set := answer[attempts.Ranking](rig, ownerToken, "POST /v1/attempts", `{"request":{"prompt":"x","attempts":3,"budgetCents":10}}`).Set
		// call books a model call of five cents, if the run may make one.
		call := func(runID string) error {
			r := must(rig.db.Run(ctx, runID))
			book := ledger.New(ctx, rig.db, r)
			if _, err := book.Admit(ctx, r.LimitIDs(), true); err != nil {
				return err
			}
			return book.Record(ctx, run.ModelCall{ID: "call", Finished: true, Usage: run.Usage{CostMicros: 5 * run.MicrosPerCent}})
		}
		if err := call(set.RunIDs[0]); err != nil {
			t.Fatal(err)
		}
		rig.fail(set.RunIDs[0])
		retry := answer[run.Log](rig, ownerToken, "POST /v1/runs/"+set.RunIDs[0]+"/retry", "")
		if err := call(retry.ID); err != nil {
			t.Fatal(err)
		}
		if failure, ok := errors.AsType[*run.Failure](call(set.RunIDs[1])); !ok || failure.Family != run.BudgetExceeded {
			t.Errorf("a run that has spent nothing of a spent budget got %v", failure)
		}

		ranking := answer[attempts.Ranking](rig, ownerToken, "GET /v1/runs/"+retry.ID+"/ranking", "")
		dearest := ranking.Entries[2]
		if dearest.Run.ID != retry.ID || dearest.CostMicros != 100_000 || ranking.SpentMicros != 100_000 || ranking.BudgetMicros != 100_000 {
			t.Errorf("the ranking is %+v", ranking)
		}
		for _, entry := range answer[attempts.Ranking](rig, ownerToken, "POST /v1/attempts/"+set.ID+"/stop", "").Entries {
			if entry.Run.StoppedBy == "" {
				t.Errorf("run %s was not stopped", entry.Run.ID)
			}
		}
	})
}

func TestAMemberSeesOnlyTheSharedRunsOfASet(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	set := must(rig.runs.AcceptAttempts(t.Context(), run.Request{Prompt: "x", Space: "secret", Attempts: 2, Repos: unlinked}, theOwner)).Set
	hidden, shared := set.RunIDs[0], set.RunIDs[1]
	rig.expect(http.StatusNotFound, rig.bob, "GET /v1/attempts/"+set.ID, "")
	rig.expect(http.StatusNotFound, rig.bob, "POST /v1/attempts/"+set.ID+"/stop", "")
	if sets := answer[[]attempts.Ranking](rig, rig.bob, "GET /v1/attempts", ""); len(sets) != 0 {
		t.Errorf("a member lists %+v", sets)
	}

	rig.expect(http.StatusOK, ownerToken, "POST /v1/spaces/secret-2/share", "")
	for _, line := range []string{"GET /v1/attempts", "GET /v1/attempts/" + set.ID, "GET /v1/runs/" + shared + "/ranking", "POST /v1/attempts/" + set.ID + "/stop"} {
		if got := rig.expect(http.StatusOK, rig.bob, line, ""); strings.Contains(got, hidden) || !strings.Contains(got, shared) {
			t.Errorf("%s gave %s", line, got)
		}
	}
	rig.expect(http.StatusNotFound, rig.bob, "GET /v1/runs/"+shared+"/ranking?with="+hidden, "")
	if stoppedBy := must(rig.db.Run(t.Context(), hidden)).StoppedBy; stoppedBy != "" {
		t.Errorf("%s has stopped a hidden run", stoppedBy)
	}
}

func TestAReplyBelongsToItsSetAndANewTaskDoesNot(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	set := answer[attempts.Ranking](rig, ownerToken, "POST /v1/attempts", `{"request":{"prompt":"x","attempts":1,"space":"try"}}`).Set
	ended := run.Ending{Spoke: true}
	must(rig.runs.Finalize(t.Context(), runs.Closure{RunID: set.RunIDs[0], Ending: ended}))
	reply := answer[run.Log](rig, ownerToken, "POST /v1/runs/"+set.RunIDs[0]+"/steer", `{"text":"And the tests?"}`)
	must(rig.runs.Finalize(t.Context(), runs.Closure{RunID: reply.ID, Ending: ended}))
	rig.expect(http.StatusOK, ownerToken, "POST /v1/runs", `{"request":{"prompt":"Another task","space":"try-1"}}`)

	ranking := answer[attempts.Ranking](rig, ownerToken, "GET /v1/attempts/"+set.ID+"?wait=true", "")
	if !ranking.Done || ranking.Entries[0].Run.ID != reply.ID {
		t.Errorf("after the reply %s, the ranking is %+v", reply.ID, ranking)
	}
}
