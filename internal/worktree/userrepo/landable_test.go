package userrepo

import (
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestAConflictWithoutMarkersKeepsWorkFromLanding(t *testing.T) {
	log := run.Log{Repos: []run.Work{{Name: "app", Base: "base", Head: "head"}}}
	log.Status = run.Errored
	sync := &run.Sync{Repos: []run.RepoSync{{Conflicts: []string{"logo.png"}}}}
	terms := LandTerms{Sync: sync, AllowUndelivered: true}
	if _, err := Landable(log, terms); err == nil || !strings.Contains(err.Error(), "unresolved conflicts in logo.png") {
		t.Errorf("got %v, want a refusal that names the file", err)
	}
	terms.AllowConflicts = true
	if changed, err := Landable(log, terms); err != nil || len(changed) != 1 {
		t.Errorf("with conflicts allowed, got %v, %v", changed, err)
	}
}

func TestWorkThatFailedACheckDoesNotLandThroughALaterRun(t *testing.T) {
	delivered := func(id, head string) run.Log {
		log := run.Log{ID: id, Repos: []run.Work{{Name: "app", Base: "base", Head: head}}}
		log.Status = run.Completed
		log.Delivered = true
		return log
	}
	checked := func(id string, passed bool) run.Log {
		log := delivered(id, "broken")
		log.Check = &run.CheckResult{Command: "make test", Passed: passed, Commits: run.Heads(log.Repos)}
		return log
	}
	for name, test := range map[string]struct {
		history []run.Log
		refused bool
	}{
		"two questions":       {[]run.Log{delivered("c", "broken"), delivered("b", "broken"), checked("a", false)}, true},
		"more work":           {[]run.Log{delivered("b", "mended"), checked("a", false)}, false},
		"a pass of that work": {[]run.Log{delivered("c", "broken"), checked("b", true), checked("a", false)}, false},
	} {
		if _, err := Landable(test.history[0], LandTerms{History: test.history}); (err != nil) != test.refused {
			t.Errorf("after %s, got %v", name, err)
		}
		if _, err := Landable(test.history[0], LandTerms{History: test.history, AllowUndelivered: true}); err != nil {
			t.Errorf("by force after %s, got %v", name, err)
		}
	}
}
