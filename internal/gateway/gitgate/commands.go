package gitgate

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

const (
	maxUpdates      = 1000
	maxRefBytes     = 500
	maxCommandBytes = 16 << 20
)

// invalidRefName matches what git forbids in the name of a ref. That includes every character with a meaning in a refspec.
var invalidRefName = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$`)

// request holds the commands of a push, which come before its pack.
type request struct {
	// updates are sorted by ref.
	updates []Update
	// atomic and sideband are capabilities that the client has asked for.
	atomic, sideband bool
}

// readRequest parses the commands of a push, each of the form "OLD NEW REF". It leaves the pack unread.
func readRequest(body io.Reader) (request, error) {
	lines, err := readPackets(io.LimitReader(body, maxCommandBytes))
	if err != nil {
		return request{}, err
	}
	var req request
	for _, line := range lines {
		// A shallow client says where its history ends. That does not matter, because the mirror has all of the upstream's.
		if strings.HasPrefix(line, "shallow ") {
			continue
		}
		command, capabilities, _ := strings.Cut(line, "\x00")
		req.atomic = req.atomic || slices.Contains(strings.Fields(capabilities), "atomic")
		req.sideband = req.sideband || slices.Contains(strings.Fields(capabilities), "side-band-64k")
		fields := strings.SplitN(command, " ", 3)
		if len(fields) != 3 || !git.IsID(fields[0]) || !git.IsID(fields[1]) {
			return request{}, errMalformed
		}
		update := Update{Ref: fields[2], Old: emptyIfZero(fields[0]), New: emptyIfZero(fields[1])}
		update.Created = update.Old == ""
		update.Deleted = update.New == ""
		req.updates = append(req.updates, update)
	}
	slices.SortFunc(req.updates, func(a, b Update) int { return strings.Compare(a.Ref, b.Ref) })
	return req, nil
}

// emptyIfZero maps the all-zero ID, by which git means that a ref does not exist, to "".
func emptyIfZero(id string) string {
	if strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

// check validates the commands against the limits and the upstream's current refs. The agent sees its error.
func (req request) check(refs map[string]string) error {
	if len(req.updates) > maxUpdates {
		return fmt.Errorf("a push may change %d refs: push fewer at a time", maxUpdates)
	}
	for i, update := range req.updates {
		switch {
		case !strings.HasPrefix(update.Ref, "refs/") || len(update.Ref) > maxRefBytes || invalidRefName.MatchString(update.Ref):
			return fmt.Errorf("a ref must have a valid name under refs/, of at most %d bytes", maxRefBytes)
		case i > 0 && req.updates[i-1].Ref == update.Ref:
			return errors.New("a push may name each ref once")
		case update.Old != refs[update.Ref]:
			return fmt.Errorf("%s has changed in the upstream: fetch, then push again", update.Ref)
		case update.Old == update.New:
			return fmt.Errorf("there is nothing to change in %s: leave it out", update.Ref)
		}
	}
	return nil
}
