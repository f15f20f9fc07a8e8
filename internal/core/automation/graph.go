package automation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// This file holds the rules for work that waits for other work: the steps of a plan, and tickets.
// A ticket cannot start until its dependencies have delivered, and cannot end until its children have.

// Ready reports whether the ticket can start: it is open, has an assignee, and its dependencies have all delivered.
// tickets must include those dependencies. Any others are ignored.
func (t Ticket) Ready(tickets []Ticket) bool {
	if t.Status != TicketOpen || t.AssigneeID == "" {
		return false
	}
	for _, other := range tickets {
		if !other.Delivered && slices.Contains(t.DependsOn, other.ID) {
			return false
		}
	}
	return true
}

// AwaitsChildren reports whether a ticket with these children must stay in progress.
// It must while one of them has not ended, or has ended and has yet to be reported to it.
func AwaitsChildren(children []Ticket) bool {
	return slices.ContainsFunc(children, func(child Ticket) bool { return !child.Ended() || !child.Reported })
}

// Graph maps the id of each step or ticket to the ids that it waits for directly.
type Graph map[string][]string

// ExploreGraph builds the part of a graph that one id waits for, directly or not. It calls waitsFor once for each id.
func ExploreGraph(from string, waitsFor func(id string) ([]string, error)) (Graph, error) {
	graph := Graph{}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if _, explored := graph[id]; explored {
			continue
		}
		awaited, err := waitsFor(id)
		if err != nil {
			return nil, err
		}
		graph[id] = awaited
		queue = append(queue, awaited...)
	}
	return graph, nil
}

// InCycle reports whether an id waits for itself, directly or through others.
func (g Graph) InCycle(id string) bool { return g.awaitedBy(id)[id] }

// awaitedBy returns the set of all that an id waits for, directly or through others.
func (g Graph) awaitedBy(id string) map[string]bool {
	awaited := map[string]bool{}
	for queue := []string{id}; len(queue) > 0; queue = queue[1:] {
		for _, next := range g[queue[0]] {
			if !awaited[next] {
				awaited[next] = true
				queue = append(queue, next)
			}
		}
	}
	return awaited
}

// CheckSteps accepts the steps of a plan or a proposal if they can be carried out in some order.
// Its errors are worded for the agent that wrote the steps.
func CheckSteps(steps []run.Step) error {
	graph := Graph{}
	for _, step := range steps {
		_, taken := graph[step.ID]
		if taken || step.ID == "" || strings.TrimSpace(step.Title) == "" {
			return fmt.Errorf("step %q needs a title, and an id that no other has", step.ID)
		}
		graph[step.ID] = step.DependsOn
	}
	inCycle := map[string]bool{}
	for _, step := range steps {
		for _, dependency := range step.DependsOn {
			if _, exists := graph[dependency]; !exists {
				return fmt.Errorf("step %q depends on %q, which does not exist", step.ID, dependency)
			}
		}
		inCycle[step.ID] = graph.InCycle(step.ID)
	}
	for _, step := range steps {
		for awaited := range graph.awaitedBy(step.ID) {
			if inCycle[awaited] {
				return fmt.Errorf("the dependencies form a cycle, so step %q could never start", step.ID)
			}
		}
	}
	return nil
}
