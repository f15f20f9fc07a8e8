package run

import (
	"strings"

	"github.com/google/uuid"
)

// WorkflowID is the id under which the server starts a run's workflow.
func WorkflowID(runID string) string { return "dispatch-" + runID }

// ReplyID is the id of the message that holds all that a run said.
func ReplyID(runID string) string { return DerivedID(runID, "reply") }

// DerivedID is a UUID that follows from its parts, so that doing a step again makes nothing twice.
func DerivedID(parts ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(strings.Join(parts, "\x00"))).String()
}

// ShortID is the prefix by which people name a run or a space.
func ShortID(id string) string { return id[:min(len(id), 8)] }
