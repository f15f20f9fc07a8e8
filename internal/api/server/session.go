package server

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	sessionPrefix = "dispatch-session-"
	sessionLife   = 7 * 24 * time.Hour
)

// session is what a browser holds, encrypted, in place of a token. It is good for as long as both its sign-in, of which the
// database keeps the id and nothing else, and the token inside it are. The console sends it as a bearer token and
// never as a cookie, which a browser would also send to the host's other ports, and on behalf of other pages.
type session struct {
	SignIn string `json:"signIn"`
	Token  string `json:"token"`
	Name   string `json:"name"`
	// Caller is what `dispatch ui` brought, so that a run started in the console is like one started in that shell.
	Caller api.Caller `json:"caller"`
	// TemporalUI marks a session that opens the Temporal UI, and not the API.
	TemporalUI bool `json:"temporalUi,omitempty"`
}

// newSession is for whoever makes the request. One that the console asks for shares its sign-in, and so ends with it.
func (s *server) newSession(r *http.Request) (session, error) {
	ctx := r.Context()
	if own := who(ctx).session; own != nil {
		return session{SignIn: own.SignIn, Token: own.Token, Name: own.Name}, nil
	}
	id := rand.Text()
	return session{SignIn: id, Token: bearer(r), Name: user(r)},
		s.DB.Write(ctx, func(tx *store.Tx) error { return tx.SignIn(ctx, id, time.Now().Add(sessionLife)) })
}

// sessionHolder finds whose session this is, provided that it is of the given kind and has not ended.
func (s *server) sessionHolder(ctx context.Context, sealed string, temporalUI bool) (actor, error) {
	opened, err := keyring.Open[session](s.Runs.Keys, sealed)
	if err != nil || opened.TemporalUI != temporalUI {
		return actor{}, errUnauthorized
	}
	signedIn, err := s.DB.SignedIn(ctx, opened.SignIn)
	if err != nil {
		return actor{}, err
	}
	if !signedIn {
		return actor{}, errUnauthorized
	}
	a, err := s.holder(ctx, opened.Token, opened.Name)
	a.session = &opened
	return a, err
}

// signOut reports whether the request came with a session. A token stays good.
func (s *server) signOut(r *http.Request) (bool, error) {
	ctx := r.Context()
	own := who(ctx).session
	if own == nil {
		return false, nil
	}
	return true, s.DB.Write(ctx, func(tx *store.Tx) error { return tx.SignOut(ctx, own.SignIn) })
}
