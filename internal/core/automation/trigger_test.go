package automation

import (
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestWhichEventsSetATriggerOff(t *testing.T) {
	completed := func(change func(*DomainEvent)) DomainEvent {
		event := DomainEvent{Type: AgentRunCompleted, AgentName: "Dev", Final: new(true), Verdict: &run.Verdict{Delivered: true}}
		change(&event)
		return event
	}
	delivered := completed(func(*DomainEvent) {})
	undelivered := completed(func(e *DomainEvent) { e.Delivered = false })
	for name, test := range map[string]struct {
		trigger Trigger
		event   DomainEvent
		want    bool
	}{
		"its kind of event":           {Trigger{On: GoalEnded}, DomainEvent{Type: GoalEnded}, true},
		"another kind":                {Trigger{On: GoalEnded}, delivered, false},
		"its agent":                   {Trigger{On: AgentRunCompleted, From: "Dev"}, delivered, true},
		"another agent":               {Trigger{On: AgentRunCompleted, From: "Pal"}, delivered, false},
		"a delivery, as wanted":       {Trigger{On: AgentRunCompleted, When: WhenDelivered}, delivered, true},
		"a delivery, not wanted":      {Trigger{On: AgentRunCompleted, When: WhenUndelivered}, delivered, false},
		"no delivery, as wanted":      {Trigger{On: AgentRunCompleted, When: WhenUndelivered}, undelivered, true},
		"no delivery, not wanted":     {Trigger{On: AgentRunCompleted, When: WhenDelivered}, undelivered, false},
		"an attempt that is followed": {Trigger{On: AgentRunCompleted}, completed(func(e *DomainEvent) { e.Final = new(false) }), false},
		"a subagent":                  {Trigger{On: AgentRunCompleted}, completed(func(e *DomainEvent) { e.SpawnedBy = "parent" }), false},
		"a compaction":                {Trigger{On: AgentRunCompleted}, completed(func(e *DomainEvent) { e.Compaction = true }), false},
	} {
		if got := test.trigger.Matches(test.event); got != test.want {
			t.Errorf("%s: Matches = %t, want %t", name, got, test.want)
		}
	}
}

func TestATriggersWorkflowIDNamesItsTriggerAndEvent(t *testing.T) {
	trigger := Trigger{ID: "0b0e3f0c-5a53-5d0e-9d53-6a1f0c7e2b11"}
	workflowID := trigger.WorkflowID(DomainEvent{Seq: 42})
	if want := "trigger-" + trigger.ID + "-42"; workflowID != want {
		t.Errorf("the id is %s, want %s", workflowID, want)
	}
	if id, seq, ok := ParseTriggerWorkflowID(workflowID); !ok || id != trigger.ID || seq != 42 {
		t.Errorf("%s was parsed as %q, %d, %t", workflowID, id, seq, ok)
	}
	for _, other := range []string{"", "nightly-build", "trigger-short"} {
		if _, _, ok := ParseTriggerWorkflowID(other); ok {
			t.Errorf("%q was taken for a trigger's workflow", other)
		}
	}
}
