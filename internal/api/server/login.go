package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	linkLifetime    = 10 * time.Minute
	usedLinkMessage = "This link has been used, or has expired. Run `dispatch ui` for a new one."
)

// loginCodes holds the one-time codes of sign-in links. A link carries a code and not the session itself, because links end up in
// terminals and browser histories. The zero value is ready to use.
type loginCodes struct {
	mu     sync.Mutex
	logins map[string]login
}

// login is what a code stands for.
type login struct {
	sealedSession string
	// page is where the Temporal UI goes after signing in. A console link has its page in the URL.
	page    string
	expires time.Time
}

// issue returns a new code, and forgets those that have expired.
func (c *loginCodes) issue(sealedSession, page string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.logins == nil {
		c.logins = map[string]login{}
	}
	maps.DeleteFunc(c.logins, func(_ string, old login) bool { return time.Now().After(old.expires) })
	code := rand.Text()
	c.logins[code] = login{sealedSession: sealedSession, page: page, expires: time.Now().Add(linkLifetime)}
	return code
}

// redeem uses a code up. It returns false if the code is unknown, used or expired.
func (c *loginCodes) redeem(code string) (login, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.logins[code]
	delete(c.logins, code)
	return found, time.Now().Before(found.expires)
}

func (s *server) createLink(ctx context.Context, in *withBody[api.LinkRequest]) (link api.Link, err error) {
	var target run.Run
	if in.Body.Run != "" {
		target, err = s.findRun(ctx, in.user, in.Body.Run)
		if err != nil {
			return api.Link{}, err
		}
	}
	if in.Body.Temporal {
		link.URL, err = s.temporalLink(ctx, &in.Request, target)
	} else {
		link.URL, err = s.consoleLink(ctx, &in.Request, target, in.Body)
	}
	return link, err
}

// consoleLink makes a link to the console, and to the target's page if there is one. The code is in the URL's fragment, which
// browsers do not send. So no proxy logs it, and no link preview uses it up.
func (s *server) consoleLink(ctx context.Context, in *Request, target run.Run, request api.LinkRequest) (string, error) {
	if in.user.session != nil {
		return "", forbiddenError("a session cannot renew itself: run `dispatch ui`")
	}
	workspace, err := s.findWorkspace(ctx, in.user, request.Workspace)
	if err != nil {
		return "", err
	}
	started, err := s.newSession(ctx, in.user)
	if err != nil {
		return "", err
	}
	started.Caller = api.Caller{Keys: request.Keys.Plain(), CoAuthor: request.CoAuthor}
	sealed, err := keyring.Seal(s.Keys, started)
	if err != nil {
		return "", fmt.Errorf("encrypt the session: %w", err)
	}

	scheme := "http"
	if in.overTLS {
		scheme = "https"
	}
	page := scheme + "://" + in.host + "/#/"
	if target.ID != "" {
		page += "runs/" + target.ID
	}
	query := url.Values{"code": {s.consoleCodes.issue(sealed, "")}}
	if request.Workspace != "" {
		query.Set("workspace", workspace.ID)
	}
	return page + "?" + query.Encode(), nil
}

// signIn gives the console the session that its link's code stands for.
func (s *server) signIn(w http.ResponseWriter, r *http.Request) {
	redeemed, ok := s.consoleCodes.redeem(r.PostFormValue("code"))
	if !ok {
		http.Error(w, usedLinkMessage, http.StatusUnauthorized)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, sessionPrefix+redeemed.sealedSession)
}
