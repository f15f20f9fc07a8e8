package automation

import (
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
)

// The domain events of a run that waits for a person.
const (
	ApprovalRequested DomainEventType = "ApprovalRequested"
	QuestionAsked     DomainEventType = "QuestionAsked"
	// PlanProposed is for a plan, and for the proposal of an orchestration.
	PlanProposed DomainEventType = "PlanProposed"
)

// PersonNeeded is the type of no event. As a trigger's On, it stands for all those for which NeedsPerson is true.
const PersonNeeded DomainEventType = "PersonNeeded"

// NeedsPerson reports whether work waits for a person after an event of this type.
func (t DomainEventType) NeedsPerson() bool {
	return slices.Contains([]DomainEventType{ApprovalRequested, QuestionAsked, PlanProposed, PullRequestReady, PullRequestStuck}, t)
}

// EventOfApproval returns the domain event for an approval or a question that a run has opened.
func EventOfApproval(asker run.Log, approval run.Approval) DomainEvent {
	kind := ApprovalRequested
	if approval.Action == nil {
		kind = QuestionAsked
	}
	event := EventOfRun(asker, kind, approval.Headline())
	event.ApprovalID = approval.ID
	return event
}

// EventOfPlan returns the domain event for a closed run that has left a plan or a proposal to approve, if it has.
func EventOfPlan(closed run.Log) (event DomainEvent, waits bool) {
	switch {
	case closed.NextRunID != "" || closed.SpawnedBy != "" || closed.StoppedBy != "":
		return DomainEvent{}, false
	case closed.Plan != nil:
		return EventOfRun(closed, PlanProposed, closed.Plan.Goal), true
	case closed.Proposal != nil:
		return EventOfRun(closed, PlanProposed, closed.Proposal.Goal), true
	}
	return DomainEvent{}, false
}
