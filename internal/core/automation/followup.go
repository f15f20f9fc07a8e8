package automation

import (
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Schedule says when a follow-up comes due. In or At is the first time; Every or Cron makes it recur.
type Schedule struct {
	Text  string `json:"text" jsonschema:"what you will be told then"`
	In    string `json:"in,omitempty" jsonschema:"a delay, such as 30m, 2h or 7d"`
	At    string `json:"at,omitempty" jsonschema:"a time in RFC 3339, in place of a delay"`
	Every string `json:"every,omitempty" jsonschema:"an interval at which to repeat, such as 1d"`
	Cron  string `json:"cron,omitempty" jsonschema:"five cron fields, in place of an interval"`
	// TimeZone applies to Cron, to an At that has no offset, and to an Every of whole days.
	TimeZone string `json:"timeZone,omitempty" jsonschema:"an IANA time zone, such as Europe/Berlin; the default is UTC"`
}

// FollowUp wakes an agent in a space later. It exists until it has come due for the last time, or is cancelled.
type FollowUp struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	SpaceID     string `json:"spaceId"`
	SpaceName   string `json:"spaceName"`
	AgentID     string `json:"agentId"`
	AgentName   string `json:"agentName"`
	Schedule
	NextAt time.Time `json:"nextAt"`
	// FirstAt is the time from which an interval is counted. If it is zero, NextAt serves.
	FirstAt time.Time `json:"firstAt,omitzero"`
	// NewSpace gives each run a space of its own, made like the follow-up's from its repos as they then are.
	NewSpace bool `json:"newSpace,omitempty"`
	// Fired counts the times that the follow-up has come due. RunID is the latest run that it started.
	Fired int    `json:"fired"`
	RunID string `json:"runId,omitempty"`

	CreatedBy string     `json:"createdBy"`
	Choice    run.Choice `json:"choice,omitzero"`
	// Origin is what the follow-up's runs inherit. It has a RunID if an agent set the follow-up, and then each run counts towards MaxHops.
	Origin run.Origin `json:"origin"`
}

// WorkflowID returns the id of the workflow that sleeps until the follow-up is due.
func (f FollowUp) WorkflowID() string { return "follow-up-" + f.ID }
