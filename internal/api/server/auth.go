package server

import (
	"cmp"
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// maxOwnerNameLength limits the name that the owner's client sends in api.UserHeader.
const maxOwnerNameLength = 80

// actor is the user who makes a request. The server's owner is an actor with the id run.Owner.
type actor struct {
	team.Member
	// bearer is the token or the encrypted session that the request came with.
	bearer string
	// session is set if the request comes from a browser.
	session *session
	// workspace is the one that the request's query names, if any. A space's name in place of a run is looked for there.
	workspace string
	// traceParent is the span within which the request was made, if its headers name one.
	traceParent run.TraceParent
}

func (a actor) isOwner() bool { return a.ID == run.Owner }

// caller combines the actor with what their request brought along. A browser cannot supply keys, so its session's are used.
// A member's git identity is the one on record, whatever the request says.
func (a actor) caller(brought api.Caller) runs.Caller {
	if a.session != nil {
		brought = a.session.Caller
	}
	if !a.isOwner() {
		brought.CoAuthor = a.CoAuthor()
	}
	keys := brought.Keys.SuppliedBy(a.ID)
	return runs.Caller{Name: a.Name, UserID: a.ID, Keys: keys, CoAuthor: brought.CoAuthor, Attached: brought.Attached, TraceParent: a.traceParent}
}

// admit authenticates a request, and checks that its user belongs to the route's audience.
func (s *server) admit(r *http.Request, allowed audience) (actor, error) {
	bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	ownerName, _ := url.QueryUnescape(r.Header.Get(api.UserHeader)) // a malformed name counts as none
	user, err := s.authenticate(r.Context(), bearer, ownerName)
	if err != nil {
		return actor{}, err
	}
	if allowed == ownerOnly && !user.isOwner() {
		return actor{}, forbiddenError("only the server's owner may do that")
	}
	if allowed == ownerOnly && user.session != nil {
		return actor{}, forbiddenError("the console cannot reach the server's settings and secrets: use the command line")
	}
	return user, nil
}

// authenticate finds the user of a bearer token, which is the owner's token, a member's token or a console session.
func (s *server) authenticate(ctx context.Context, bearer, ownerName string) (user actor, err error) {
	if sealed, isSession := strings.CutPrefix(bearer, sessionPrefix); isSession {
		user, err = s.userOfSession(ctx, sealed, consoleSession)
	} else {
		user, err = s.userOfToken(ctx, bearer, ownerName)
	}
	user.bearer = bearer
	return user, err
}

// userOfToken finds whose token this is. The owner has no stored name, and acts under the one given.
func (s *server) userOfToken(ctx context.Context, token, ownerName string) (actor, error) {
	if hmac.Equal([]byte(token), []byte(s.Token)) {
		name := cmp.Or(run.Headline(ownerName, maxOwnerNameLength), "the owner")
		return actor{Member: team.Member{ID: run.Owner, Name: name}}, nil
	}
	member, err := s.DB.MemberWithToken(ctx, token)
	if errors.Is(err, store.ErrNotFound) {
		return actor{}, errUnauthorized
	}
	if err != nil {
		return actor{}, fmt.Errorf("look up the token: %w", err)
	}
	return actor{Member: member}, nil
}

// accessRevoked reports whether a user has signed out, lost their token or been given other workspaces since they were admitted.
// Streams and shells ask it while they last. A database error does not count as a revocation.
func (s *server) accessRevoked(ctx context.Context, user actor) bool {
	current, err := s.authenticate(ctx, user.bearer, user.Name)
	if err != nil {
		return errors.Is(err, errUnauthorized)
	}
	return !slices.Equal(current.WorkspaceIDs, user.WorkspaceIDs)
}
