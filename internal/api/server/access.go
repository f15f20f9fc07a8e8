package server

import (
	"cmp"
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// actor is whose token a request carries. The owner has the id run.Owner.
type actor struct {
	team.Member
	// session is set for a browser.
	session *session
}

type actorKey struct{}

func who(ctx context.Context) actor { return ctx.Value(actorKey{}).(actor) }

func (a actor) owner() bool { return a.ID == run.Owner }

func (a actor) sees(workspaceID string) bool {
	return a.owner() || slices.Contains(a.WorkspaceIDs, workspaceID)
}

// answersFor reports whether the actor may use a run's rights: approve its actions, or put words and files before its agent.
func (a actor) answersFor(r run.Run) bool {
	return a.owner() || (r.ActingUserID == a.ID && a.sees(r.WorkspaceID))
}

// forbidden is a request that its actor may not make.
type forbidden string

func (f forbidden) Error() string { return string(f) }

var errUnauthorized = errors.New("the token is missing or wrong: DISPATCH_TOKEN must hold a member's token, or the content of the file `token` in the server's data folder")

// admit runs a handler for the owner and, if members is set, for members.
func (s *server) admit(members bool, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		a, err := s.authenticate(r)
		if err == nil && !members && !a.owner() {
			err = forbidden("only the server's owner may do that")
		}
		if err == nil && !members && a.session != nil {
			err = forbidden("the console cannot reach the server's settings and secrets: use the command line")
		}
		if err == nil {
			err = handle(w, r.WithContext(context.WithValue(r.Context(), actorKey{}, a)))
		}
		if err != nil {
			fail(w, r, err)
		}
	}
}

// authenticate finds who holds the request's token or session.
func (s *server) authenticate(r *http.Request) (actor, error) {
	if sealed, isSession := strings.CutPrefix(bearer(r), sessionPrefix); isSession {
		return s.sessionHolder(r.Context(), sealed, false)
	}
	name, _ := url.QueryUnescape(r.Header.Get(api.UserHeader))
	return s.holder(r.Context(), bearer(r), name)
}

// revoked reports whether, since a long request was admitted, its actor has signed out, lost their token or been given other workspaces.
func (s *server) revoked(r *http.Request) bool {
	now, err := s.authenticate(r)
	return errors.Is(err, errUnauthorized) || (err == nil && !slices.Equal(now.WorkspaceIDs, who(r.Context()).WorkspaceIDs))
}

// holder finds whose token this is. The owner acts under the given name.
func (s *server) holder(ctx context.Context, token, name string) (actor, error) {
	if hmac.Equal([]byte(token), []byte(s.Token)) {
		return actor{Member: team.Member{ID: run.Owner, Name: cmp.Or(run.Headline(name, 80), "the owner")}}, nil
	}
	member, err := s.DB.MemberWithToken(ctx, token)
	if errors.Is(err, store.ErrNotFound) {
		err = errUnauthorized
	}
	return actor{Member: member}, err
}

// user is the name under which the request acts.
func user(r *http.Request) string { return who(r.Context()).Name }

func caller(r *http.Request, c api.Caller) runs.Caller {
	a := who(r.Context())
	if a.session != nil {
		c = a.session.Caller
	}
	if !a.owner() {
		c.CoAuthor = a.CoAuthor()
	}
	return runs.Caller{Name: a.Name, UserID: a.ID, Keys: c.Keys, CoAuthor: c.CoAuthor, Attached: c.Attached}
}

// hidden is the answer for what is in another's workspace: the same as if it did not exist.
func hidden(what, name string) error { return fmt.Errorf("%s %q: %w", what, name, store.ErrNotFound) }

// restrict refuses the parts of a request that are the owner's alone.
func (a actor) restrict(request run.Request) error {
	switch {
	case a.owner():
		return nil
	case request.ActingUserID != "":
		return forbidden("a member acts as themselves: leave actingUserId out")
	case len(request.Command) > 1 || (len(request.Command) == 1 && !slices.Contains(acpagent.Presets(), request.Command[0])):
		return forbidden("a member cannot name a program on the server: choose one of " + strings.Join(acpagent.Presets(), ", "))
	}
	for _, repo := range request.Repos {
		if filepath.IsAbs(repo.Location) || strings.Contains(repo.Location, ":") || repo.IncludeChanges || len(repo.Carry) > 0 || repo.Setup != "" {
			return forbidden("a member cannot name a path or a URL: give the name of a repo that is linked to the workspace, or none for all of them")
		}
	}
	return nil
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}
