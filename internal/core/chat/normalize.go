package chat

import (
	"crypto/rand"
	"regexp"
	"strings"
)

var (
	portableID   = regexp.MustCompile(`^[\w-]{1,40}$`)
	portableName = regexp.MustCompile(`^[\w-]{1,64}$`)
)

// PortableID reports whether every provider accepts an id as that of a tool call.
func PortableID(id string) bool { return portableID.MatchString(id) }

// NormalizeCalls repairs a reply's tool calls so that any provider accepts them in a later request: each gets an ID that
// is not yet in usedIDs, a valid name, and arguments that are not empty. It adds the calls' IDs to usedIDs.
func NormalizeCalls(calls []*Call, usedIDs map[string]bool) {
	for _, call := range calls {
		if usedIDs[call.ID] || !PortableID(call.ID) {
			call.ID = "call_" + rand.Text()
		}
		usedIDs[call.ID] = true
		if !portableName.MatchString(call.Name) {
			call.Name = "unreadable_name"
		}
		if arguments := strings.TrimSpace(call.Arguments); arguments == "" || arguments == "null" {
			call.Arguments = "{}"
		}
	}
}
