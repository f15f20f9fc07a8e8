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

// unfitForRef matches what git forbids in a ref's name, and so all that means something in a refspec.
var unfitForRef = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$`)

// request is the part of a push that comes before its pack.
type request struct {
	updates          []Update
	atomic, sideband bool
}

func readRequest(body io.Reader) (request, error) {
	lines, err := readPackets(io.LimitReader(body, maxCommandBytes))
	if err != nil {
		return request{}, err
	}
	var req request
	for _, line := range lines {
		// The stage has the upstream's whole history, so where the client's ends does not matter.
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
		u := Update{Ref: fields[2], Old: unlessZero(fields[0]), New: unlessZero(fields[1])}
		u.Created, u.Deleted = u.Old == "", u.New == ""
		req.updates = append(req.updates, u)
	}
	slices.SortFunc(req.updates, func(a, b Update) int { return strings.Compare(a.Ref, b.Ref) })
	return req, nil
}

func unlessZero(id string) string {
	if strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

// check holds a request against the limits and the upstream's refs.
func (req request) check(refs map[string]string) error {
	if len(req.updates) > maxUpdates {
		return fmt.Errorf("a push may change %d refs: push fewer at a time", maxUpdates)
	}
	for i, u := range req.updates {
		switch {
		case !strings.HasPrefix(u.Ref, "refs/") || len(u.Ref) > maxRefBytes || unfitForRef.MatchString(u.Ref):
			return fmt.Errorf("a ref must have a valid name under refs/, of at most %d bytes", maxRefBytes)
		case i > 0 && req.updates[i-1].Ref == u.Ref:
			return errors.New("a push may name each ref once")
		case u.Old != refs[u.Ref]:
			return fmt.Errorf("%s has changed in the upstream: fetch, then push again", u.Ref)
		case u.Old == u.New:
			return fmt.Errorf("there is nothing to change in %s: leave it out", u.Ref)
		}
	}
	return nil
}
