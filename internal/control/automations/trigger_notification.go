package automations

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/dispatch/dispatch/internal/control/webhook"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/store"
)

// privateText stands in for the text of an event that not every member may see.
const privateText = "This is in a private space."

// notification words an event for the people whom a trigger tells. They may be anybody, so unless the trigger says otherwise,
// they learn of a private space's event only its type and its link.
func (s *Service) notification(ctx context.Context, trigger automation.Trigger, event automation.DomainEvent) (webhook.Notification, error) {
	n := webhook.Notification{
		Title:  titleOf(event.Type),
		Text:   privateText,
		Link:   strings.TrimRight(s.ConsoleURL, "/") + "/#/" + pageOf(event),
		Urgent: event.Type.NeedsPerson(),
	}
	public, err := s.db.ViewOf("").Sees(ctx, store.DomainEventSubject(event))
	if err != nil {
		return n, fmt.Errorf("find out who may see the event: %w", err)
	}
	if !public && !trigger.IncludePrivate {
		return n, nil
	}
	var source []string
	if event.AgentName != "" {
		source = append(source, event.AgentName)
	}
	if event.SpaceID != "" {
		space, err := s.db.Space(ctx, event.SpaceID)
		if err != nil {
			return n, fmt.Errorf("read the event's space: %w", err)
		}
		source = append(source, space.Name)
	}
	n.Text = event.Text
	if len(source) > 0 {
		n.Text = strings.Join(source, " in ") + ": " + event.Text
	}
	return n, nil
}

// titleOf turns a type such as PlanProposed into "Plan proposed".
func titleOf(eventType automation.DomainEventType) string {
	var title strings.Builder
	for i, letter := range string(eventType) {
		if i > 0 && unicode.IsUpper(letter) {
			title.WriteByte(' ')
			letter = unicode.ToLower(letter)
		}
		title.WriteRune(letter)
	}
	return title.String()
}

// pageOf returns the console's page on which a person can act on an event.
func pageOf(event automation.DomainEvent) string {
	var list string
	switch {
	case event.Type == automation.BudgetThresholdCrossed:
		list = "costs"
	case event.Type == automation.IncidentRecorded: // The overview lists it. Its run may never have been stored.
	case event.PullRequestID != "":
		list = "pulls"
	case event.RunID != "":
		return "runs/" + event.RunID
	case event.GoalID != "" || event.Type == automation.OrchestrationEnded:
		list = "goals"
	case event.TicketID != "":
		list = "tickets"
	case event.SpaceID != "":
		list = "spaces/" + event.SpaceID
	}
	return list + "?workspace=" + event.WorkspaceID
}
