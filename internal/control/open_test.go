package control

import (
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestASpaceIsNamedAfterItsTask(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	for task, want := range map[string]string{
		"Fix the flaky test in CI": "fix-the-flaky-test", "--$(rm -rf) `x`; don't": "space", "修复测试": "space", "Répare le café": "le",
		"Clone https://bob:hunter2@git.test/app, please.": "clone-please", "Use sk-live-abc_def or PASS=word or hunter2": "use-or-or", "@Dev fix CI!": "fix-ci",
		"Edit README --password swordfish": "edit-readme",
	} {
		if l := must(r.Accept(ctx, run.Request{Prompt: task}, ada)); l.SpaceName != want+"-"+l.SpaceID[:4] {
			t.Errorf("%q gave %q, want %s", task, l.SpaceName, want)
		}
	}
}

func TestANewSpaceNeverOpensAnOldOne(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	old := must(r.Send(ctx, run.Request{Space: "dup", Prompt: "/todo tidy up"}, ada, false))
	for _, name := range []string{"dup", "DUP", old.SpaceID} {
		_, err := r.OpenSpace(ctx, run.Request{Space: name, Mode: run.PlanMode})
		r.refused(err, "there is a space dup already")
	}
	if mode := must(r.DB.Space(ctx, old.SpaceID)).Mode; mode != run.Chat {
		t.Errorf("the old space is now in %s mode", mode)
	}
}
