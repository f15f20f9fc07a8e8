package run

import (
	"regexp"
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

var idPattern = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F-]*)?$`)

// LooksLikeID reports whether a word has the form of an id as it is printed, short or whole. A shorter word may be the start of one, or a name.
func LooksLikeID(word string) bool { return idPattern.MatchString(word) }
