package automation

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestATicketIsReadyOnceItsDependenciesHaveDelivered(t *testing.T) {
	tickets := []Ticket{
		{ID: "delivered", Status: TicketDone, Delivered: true},
		{ID: "empty", Status: TicketDone},
		{ID: "working", Status: TicketInProgress},
	}
	for name, test := range map[string]struct {
		ticket Ticket
		want   bool
	}{
		"no dependencies":            {Ticket{Status: TicketOpen, AssigneeID: "dev"}, true},
		"all have delivered":         {Ticket{Status: TicketOpen, AssigneeID: "dev", DependsOn: []string{"delivered"}}, true},
		"one is still at work":       {Ticket{Status: TicketOpen, AssigneeID: "dev", DependsOn: []string{"delivered", "working"}}, false},
		"one is done with no result": {Ticket{Status: TicketOpen, AssigneeID: "dev", DependsOn: []string{"empty"}}, false},
		"no assignee":                {Ticket{Status: TicketOpen}, false},
		"already started":            {Ticket{Status: TicketInProgress, AssigneeID: "dev"}, false},
		"cancelled":                  {Ticket{Status: TicketCancelled, AssigneeID: "dev"}, false},
	} {
		if got := test.ticket.Ready(tickets); got != test.want {
			t.Errorf("%s: Ready = %t, want %t", name, got, test.want)
		}
	}
}

func TestAParentWaitsUntilEveryChildHasBeenReported(t *testing.T) {
	reported := Ticket{Status: TicketFailed, Reported: true}
	for name, test := range map[string]struct {
		children []Ticket
		want     bool
	}{
		"no children":          {nil, false},
		"all reported":         {[]Ticket{reported}, false},
		"one not yet reported": {[]Ticket{reported, {Status: TicketDone}}, true},
		"one reopened":         {[]Ticket{reported, {Status: TicketOpen, Reported: true}}, true},
	} {
		if got := AwaitsChildren(test.children); got != test.want {
			t.Errorf("%s: AwaitsChildren = %t, want %t", name, got, test.want)
		}
	}
}

func TestInCycle(t *testing.T) {
	graph := Graph{
		"self": {"self"},
		"a":    {"b"}, "b": {"c"}, "c": {"a"}, "behind": {"a"},
		"top": {"left", "right"}, "left": {"bottom"}, "right": {"bottom"},
	}
	for id, want := range map[string]bool{"self": true, "a": true, "c": true, "behind": false, "top": false, "bottom": false} {
		if got := graph.InCycle(id); got != want {
			t.Errorf("InCycle(%q) = %t, want %t", id, got, want)
		}
	}
}

func TestExploreGraphAsksOnceForEachIDThatIsAwaited(t *testing.T) {
	whole := Graph{"a": {"b", "c"}, "b": {"c"}, "c": {"a"}, "elsewhere": {"a"}}
	var asked []string
	got, err := ExploreGraph("a", func(id string) ([]string, error) {
		asked = append(asked, id)
		return whole[id], nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(Graph{"a": {"b", "c"}, "b": {"c"}, "c": {"a"}}, got); diff != "" {
		t.Errorf("graph (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]string{"a", "b", "c"}, asked); diff != "" {
		t.Errorf("ids asked for (-want +got):\n%s", diff)
	}

	failure := errors.New("the database is away")
	if _, err := ExploreGraph("a", func(string) ([]string, error) { return nil, failure }); !errors.Is(err, failure) {
		t.Errorf("got %v, want the look-up's error", err)
	}
}

func TestCheckSteps(t *testing.T) {
	// Each step is written as its id, followed by the ids that it depends on.
	for steps, want := range map[string]string{
		"a b c, b d, c d, d": "",
		"a, a":               `step "a" needs a title, and an id that no other has`,
		"a a, b missing":     `step "b" depends on "missing", which does not exist`,
		"a a":                `the dependencies form a cycle, so step "a" could never start`,
		"a, b c, c d, d c":   `the dependencies form a cycle, so step "b" could never start`,
	} {
		var parsed []run.Step
		for step := range strings.SplitSeq(steps, ",") {
			ids := strings.Fields(step)
			parsed = append(parsed, run.Step{ID: ids[0], Title: "Work", DependsOn: ids[1:]})
		}
		got := ""
		if err := CheckSteps(parsed); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
	if CheckSteps([]run.Step{{ID: "a", Title: " "}}) == nil {
		t.Error("a step with a blank title was accepted")
	}
}

func TestAssessAnOrchestration(t *testing.T) {
	delivered := Ticket{Status: TicketDone, Delivered: true}
	failed := Ticket{Title: "Pay", Status: TicketFailed}
	for _, test := range []struct {
		tickets     []Ticket
		spentMicros int64
		status      Status
		reason      string
	}{
		{[]Ticket{failed, {Status: TicketInProgress}}, 1e6, Active, ""},
		{[]Ticket{delivered, delivered}, 1e6, Completed, "Every ticket has delivered."},
		{[]Ticket{delivered, {Status: TicketOpen}}, 1e6, BudgetExhausted, "It has spent its $1.00."},
		{[]Ticket{delivered, failed, {Title: "Ship", Status: TicketOpen}}, 0, Failed, "These did not deliver: Pay"},
	} {
		status, reason := Orchestration{BudgetCents: 100, SpentMicros: test.spentMicros, Tickets: test.tickets}.Assess()
		if status != test.status || reason != test.reason {
			t.Errorf("got %s (%s), want %s (%s)", status, reason, test.status, test.reason)
		}
	}
}
