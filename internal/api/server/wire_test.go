package server

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

func TestARequestThatWouldBeMisreadIsRefused(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	newTeam := asJSON(must(teamfile.Load(disk.Local{}, "team.yaml", []byte("workspaces: [{name: shop, agents: [{name: Dev}]}]"), "")))
	for _, query := range []string{"dryRun=True", "dryRun=1", "dryRun", "dryrun=true", "dry_run=true", "dryRun=false&dryRun=true", "dryRun=true;", "dryRun=%"} {
		rig.expect(http.StatusBadRequest, ownerToken, "POST /v1/team?"+query, newTeam)
	}
	for _, junk := range []string{"junk", "{}", "]", "}", ` {"dryRun":true}`} {
		rig.expect(http.StatusBadRequest, ownerToken, "POST /v1/team", newTeam+junk)
	}
	rig.expect(http.StatusOK, ownerToken, "POST /v1/team?dryRun=true", newTeam+"\n")
	rig.expect(http.StatusNotFound, ownerToken, "GET /v1/runs?workspace=shop", "")

	rig.expect(http.StatusOK, ownerToken, "POST /v1/spaces", `{"space":"kept"}`)
	for line, body := range map[string]string{
		"GET /v1/runs?limit=ten": "", "GET /v1/runs?limit=-1": "", "GET /v1/runs?since=soon": "", "GET /v1/runs?state=error": "",
		"GET /v1/feed?follow=no": "", "DELETE /v1/spaces/kept?force=yes": "", "DELETE /v1/spaces/kept": `{"dryRun":true}`,
	} {
		rig.expect(http.StatusBadRequest, ownerToken, line, body)
	}
}

// curl labels a body as a form unless it is told otherwise.
func TestABodyLabelledAsAFormIsStillJSON(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	rig.expect(http.StatusOK, ownerToken, "POST /v1/spaces", `{"space":"here"}`)
	request := rig.request(ownerToken, "POST /v1/spaces/here/checker", `"Dev"`)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if body := rig.serve(request).Body.String(); !strings.Contains(body, "checkerId") {
		t.Errorf("got %s", body)
	}
}

func TestTheQuerysWorkspaceIsNotIgnored(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	rig.expect(http.StatusNotFound, ownerToken, "POST /v1/runs?workspace=shop", `{"request":{"prompt":"hi"}}`)
}

func TestWaitFalseDoesNotWait(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	synctest.Test(t, func(t *testing.T) {
		rig.t = t
		id := answer[run.Log](rig, ownerToken, "POST /v1/runs", `{"request":{"prompt":"hi"}}`).ID
		for wait, want := range map[string]time.Duration{"false": 0, "true": 30 * time.Second} {
			start := time.Now()
			rig.expect(http.StatusOK, ownerToken, "GET /v1/runs/"+id+"/result?wait="+wait, "")
			if got := time.Since(start); got != want {
				t.Errorf("wait=%s took %s of simulated time, want %s", wait, got, want)
			}
		}
	})
}

func TestRefusalsHaveTheDocumentedFormAndWording(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	const notJSON = "the request's body is not the JSON that this route takes: "
	for _, test := range []struct{ line, body, want string }{
		{"POST /v1/runs", `{"requests":{}}`, notJSON + `json: unknown field "requests"`},
		{"POST /v1/runs", `{"request":`, notJSON + "unexpected EOF"},
		{"POST /v1/runs", `{}{}`, "the request's body goes on after its JSON: send one value"},
		{"POST /v1/runs", `"` + strings.Repeat("x", maxBodyBytes), notJSON + "http: request body too large"},
		{"GET /v1/runs?state=error", "", `unknown parameter "state": this route takes workspace, agent, space, status, family, since, limit`},
		{"GET /v1/viewer?all", "", `unknown parameter "all": this route takes none`},
		{"GET /v1/runs?limit=0", "", "the limit must be a number from 1 to 10000"},
		{"GET /v1/runs?limit=-1", "", `the parameter limit must be a whole number, not "-1"`},
	} {
		got := rig.expect(http.StatusBadRequest, ownerToken, test.line, test.body)
		if diff := cmp.Diff(asJSON(api.Error{Message: test.want})+"\n", got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.line, diff)
		}
	}
}

func TestResponsesArePlainJSON(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	request := rig.request(ownerToken, "GET /v1/goals?workspace", "")
	request.Header.Set("Accept", "text/html")
	response := rig.serve(request)
	if diff := cmp.Diff(http.Header{"Content-Type": {jsonMedia}}, response.Header()); diff != "" {
		t.Errorf("the headers (-want +got):\n%s", diff)
	}
	if got := response.Body.String(); got != "[]\n" {
		t.Errorf("an empty list is %q", got)
	}
	if got := rig.expect(http.StatusOK, ownerToken, "GET /v1/viewer", ""); strings.Contains(got, "$schema") {
		t.Errorf("a response links to its schema: %s", got)
	}
	for _, path := range []string{"/docs", "/openapi.json", "/schemas/api.Run.json", "/v1/nothing"} {
		rig.expect(http.StatusNotFound, ownerToken, "GET "+path, "")
	}
}

func TestARunComesWithItsOutcome(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	id := answer[api.Run](rig, ownerToken, "POST /v1/runs", aRun).ID
	expect := func(outcome string, canRetry bool) {
		t.Helper()
		got := answer[api.Run](rig, ownerToken, "GET /v1/runs/"+id, "")
		if got.Outcome != outcome || got.CanRetry != canRetry {
			t.Errorf("got the outcome %q and canRetry %t, want %q and %t", got.Outcome, got.CanRetry, outcome, canRetry)
		}
	}
	expect("pending", false)
	rig.fail(id)
	expect("budgetExceeded", true)
	rig.expect(http.StatusOK, ownerToken, "POST /v1/runs/"+id+"/retry", "")
	expect("budgetExceeded", false)
}
