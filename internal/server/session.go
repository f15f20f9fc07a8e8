package server

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/keyring"
)

const (
	sessionPrefix = "dispatch-session-"
	sessionLife   = 7 * 24 * time.Hour
)

// session is what a console holds, encrypted, in place of a token. The server keeps nothing of it, so it outlives a
// restart; the token inside is checked at every request, so it ends when that does. It travels as a bearer token and
// never as a cookie, which a browser would also send to the host's other ports, and on behalf of other pages.
type session struct {
	Token   string    `json:"token"`
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
	// Caller is what `dispatch ui` brought, so that a run started in the console is like one started in that shell.
	Caller api.Caller `json:"caller"`
}

func (s *server) sealSession(r *http.Request, c api.Caller) (string, error) {
	sealed, err := keyring.Seal(s.Runs.Keys, session{
		Token: bearer(r), Name: user(r), Expires: time.Now().Add(sessionLife), Caller: api.Caller{Keys: c.Keys.Plain(), CoAuthor: c.CoAuthor},
	})
	return sessionPrefix + sealed, err
}

// authenticate finds who holds the request's token, or the one inside its session.
func (s *server) authenticate(r *http.Request) (actor, error) {
	sealed, isSession := strings.CutPrefix(bearer(r), sessionPrefix)
	if !isSession {
		name, _ := url.QueryUnescape(r.Header.Get(api.UserHeader))
		return s.holder(r.Context(), bearer(r), name)
	}
	opened, err := keyring.Open[session](s.Runs.Keys, sealed)
	if err != nil || time.Now().After(opened.Expires) {
		return actor{}, errUnauthorized
	}
	a, err := s.holder(r.Context(), opened.Token, opened.Name)
	a.console = &opened.Caller
	return a, err
}
