package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	sessionPrefix   = "dispatch-session-"
	sessionLifetime = 7 * 24 * time.Hour
)

// sessionKind is what a session opens. A session of one kind is refused by the other.
type sessionKind int

const (
	consoleSession sessionKind = iota
	temporalUISession
)

// session is what a browser holds in place of a token. It is encrypted, so the browser never learns the token or the keys inside.
//
// The database stores only the id of the sign-in and its expiry. A session is valid while that row exists and its token is still
// valid, so both signing out and replacing a member's token end it.
//
// The console sends its session as a bearer token and never as a cookie. A browser would also send a cookie to the host's other
// ports, and with requests that other sites' pages make.
type session struct {
	SignIn string `json:"signIn"`
	Token  string `json:"token"`
	Name   string `json:"name"`
	// Caller holds the keys and the git identity of the shell that ran `dispatch ui`. Runs started in the console use them.
	Caller api.Caller `json:"caller"`
	// TemporalUI marks a session that opens the Temporal UI, and not the API.
	TemporalUI bool `json:"temporalUi,omitempty"`
}

func (s session) kind() sessionKind {
	if s.TemporalUI {
		return temporalUISession
	}
	return consoleSession
}

// newSession starts a session for a user. If they already have one, the new session shares its sign-in, so both end together.
func (s *server) newSession(ctx context.Context, user actor) (session, error) {
	if user.session != nil {
		return session{SignIn: user.session.SignIn, Token: user.session.Token, Name: user.session.Name}, nil
	}
	id := rand.Text()
	err := s.DB.Write(ctx, func(tx *store.Tx) error { return tx.SignIn(ctx, id, time.Now().Add(sessionLifetime)) })
	if err != nil {
		return session{}, fmt.Errorf("store the sign-in: %w", err)
	}
	return session{SignIn: id, Token: user.bearer, Name: user.Name}, nil
}

// userOfSession finds whose session this is. It returns errUnauthorized if the session has ended or is of another kind.
func (s *server) userOfSession(ctx context.Context, sealed string, kind sessionKind) (actor, error) {
	opened, err := keyring.Open[session](s.Keys, sealed)
	if err != nil {
		return actor{}, errUnauthorized
	}
	if opened.kind() != kind {
		return actor{}, errUnauthorized
	}
	signedIn, err := s.DB.SignedIn(ctx, opened.SignIn)
	if err != nil {
		return actor{}, fmt.Errorf("look up the sign-in: %w", err)
	}
	if !signedIn {
		return actor{}, errUnauthorized
	}
	user, err := s.userOfToken(ctx, opened.Token, opened.Name)
	if err != nil {
		return actor{}, err
	}
	user.session = &opened
	return user, nil
}

// signOut ends the request's session, and reports whether there was one. It never revokes a token.
func (s *server) signOut(ctx context.Context, in *Request) (bool, error) {
	if in.user.session == nil {
		return false, nil
	}
	err := s.DB.Write(ctx, func(tx *store.Tx) error { return tx.SignOut(ctx, in.user.session.SignIn) })
	return true, err
}
