package run

import (
	"strings"

	"github.com/google/uuid"
)

// WorkflowID returns the id under which the server starts a run's workflow.
func WorkflowID(runID string) string { return "dispatch-" + runID }

// ReplyID returns the id of the message in which a run's reply is stored.
func ReplyID(runID string) string { return DerivedID(runID, "reply") }

// DerivedID returns a UUID that is always the same for the same parts. A step that names what it creates this way
// can be retried without creating a duplicate.
func DerivedID(parts ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(strings.Join(parts, "\x00"))).String()
}

// ShortID returns the prefix of an id by which people name a run or a space.
func ShortID(id string) string { return id[:min(len(id), 8)] }
