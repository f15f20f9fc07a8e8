package rest

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/dispatch/dispatch/internal/forge"
)

var commitPattern = regexp.MustCompile(`^(?:[0-9a-f]{40}|[0-9a-f]{64})$`)

// CheckCommit fails unless a text is the full id of a commit. A forge takes an empty one to mean whatever the head is.
func CheckCommit(commit string) error {
	if !commitPattern.MatchString(commit) {
		return fmt.Errorf("%q is not the full id of a commit", commit)
	}
	return nil
}

// CheckMerge checks the arguments of forge.Client's Merge.
func CheckMerge(commit string, method forge.MergeMethod) error {
	if method != forge.MergeCommit && method != forge.Squash && method != forge.Rebase {
		return fmt.Errorf("%q is not a merge method: use merge, squash or rebase", method)
	}
	return CheckCommit(commit)
}

// FormatID returns a forge's numeric id as package forge has it.
func FormatID(id int64) string { return strconv.FormatInt(id, 10) }
