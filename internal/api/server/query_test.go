package server

import (
	"maps"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatch/dispatch/internal/api/teamfile"
	"github.com/dispatch/dispatch/internal/core/run"
)

func TestEveryQueryParameterHasAType(t *testing.T) {
	var s server
	routes := s.ownerRoutes()
	maps.Copy(routes, s.memberRoutes())
	for pattern, r := range routes {
		for _, name := range r.query {
			if parameterTypes[name] == "" {
				t.Errorf("%s: add %s to parameterTypes", pattern, name)
			}
		}
	}
}

func TestARequestThatWouldBeMisreadIsRefused(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	newTeam := asJSON(must(teamfile.Load("team.yaml", []byte("workspaces: [{name: shop, agents: [{name: Dev}]}]"), "")))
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
