package directive

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseGoal(t *testing.T) {
	for text, want := range map[string]GoalSpec{
		"fix it": {Text: "fix it"},
		"fix it --budget 12.50 --max 3 --days 1.5":    {Text: "fix it", BudgetCents: 1250, MaxRuns: 3, Days: 1.5},
		"--BUDGET=$5 fix it":                          {Text: "fix it", BudgetCents: 500},
		"fix --max 2 it":                              {Text: "fix it", MaxRuns: 2},
		"fix it --check go test -run X ./... --max 2": {Text: "fix it", Check: "go test -run X ./...", MaxRuns: 2},
		`fix it --check "lint --max 0" well`:          {Text: "fix it well", Check: "lint --max 0"},
		"--check make test\r\nfix it\r\n":             {Text: "fix it", Check: "make test"},
		"z —budget 1 –max 2 ——days 3":                 {Text: "z", BudgetCents: 100, MaxRuns: 2, Days: 3},
		"z\u00a0--budget\u00a01\u00a0now":             {Text: "z\u00a0now", BudgetCents: 100},
		"z —check “echo 'a' --max 0” well":            {Text: "z well", Check: "echo 'a' --max 0"},
		"z --check lint -max 3":                       {Text: "z", Check: "lint -max 3"},
		"allow `--budgt 1` and --max-depth 3":         {Text: "allow `--budgt 1` and --max-depth 3"},
		"draw --widget 3 on a low-budget 2D map":      {Text: "draw --widget 3 on a low-budget 2D map"},
		"fix:\n- max 3 retries":                       {Text: "fix:\n- max 3 retries"},
		"add --verbose and --max-depth":               {Text: "add --verbose and --max-depth"},
	} {
		if got, err := ParseGoal(text); err != nil || got != want {
			t.Errorf("%q gave %+v, %v; want %+v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "say what the goal is", "--max 3": "say what the goal is", "x --budget": "--budget cannot", "x --budget 0": "--budget cannot",
		"x --budget 1,5": "--budget cannot", "x --budget NaN": "--budget cannot", "x --budget 1e9": "from 0.01", "x --budget 0.001": "from 0.01",
		"z --budgt 1": "write --budget", "z —bugdet=$1": "write --budget", "z -budget 1": "write --budget", "z --budget1": "write --budget",
		"z --budget: 1": "write --budget", "z — budget 1": "write --budget", "z—budget 1": "write --budget", "z --budget\n1": "write --budget",
		"z --max-budget .5": "write --budget", "z --mxa 3": "write --max", "z --max-runs 3": "write --max", "z --day 1": "write --days",
		"z --chekc make": "write --check", "z --check make test --budgt 1": "in quotes",
		"x --max 1.5": "--max cannot", "x --days -1": "--days cannot", `x --check ""`: "--check cannot",
	} {
		if got, err := ParseGoal(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %+v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestGoalOptionsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := GoalSpec{
			Text: rapid.StringMatching(`[a-zé'][a-z .]*[a-z]`).Draw(t, "text"), Check: rapid.StringMatching(`[a-z][a-z &|-]*`).Draw(t, "check"),
			BudgetCents: rapid.Int64Range(1, 1e9).Draw(t, "cents"), MaxRuns: rapid.IntRange(1, 1e6).Draw(t, "runs"),
		}
		parts := rapid.Permutation([]string{
			want.Text, `--check "` + want.Check + `"`, fmt.Sprintf("--budget %d.%02d", want.BudgetCents/100, want.BudgetCents%100), fmt.Sprint("--max=", want.MaxRuns),
		}).Draw(t, "order")
		if got, err := ParseGoal(strings.Join(parts, rapid.SampledFrom([]string{" ", "\n", "\r\n"}).Draw(t, "gap"))); err != nil || got != want {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}
