package server

import (
	"crypto/rand"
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
	linkLife  = 10 * time.Minute
	spentLink = "This link has been used, or has expired. Run `dispatch ui` for a new one."
)

// loginCodes keeps sessions out of links, which end up in terminals and browser histories.
type loginCodes struct {
	mu     sync.Mutex
	logins map[string]login
}

// login is what a code stands for: a sealed session and, for the Temporal UI, the page to go to.
type login struct {
	session, page string
	expires       time.Time
}

func (c *loginCodes) issue(session, page string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.logins == nil {
		c.logins = map[string]login{}
	}
	maps.DeleteFunc(c.logins, func(_ string, l login) bool { return time.Now().After(l.expires) })
	code := rand.Text()
	c.logins[code] = login{session, page, time.Now().Add(linkLife)}
	return code
}

// redeem fails for a code that is unknown, used or expired.
func (c *loginCodes) redeem(code string) (_ login, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.logins[code]
	delete(c.logins, code)
	return l, time.Now().Before(l.expires)
}

func (s *server) link(r *http.Request, in api.LinkRequest) (link api.Link, err error) {
	var found run.Run
	if in.Run != "" {
		r.SetPathValue("run", in.Run)
		if found, err = s.findRun(r); err != nil {
			return link, err
		}
	}
	if in.Temporal {
		link.URL, err = s.temporalLink(r, found)
	} else {
		link.URL, err = s.consoleLink(r, found, in)
	}
	return link, err
}

// consoleLink has its code in the fragment, which no proxy logs and no link preview uses up.
func (s *server) consoleLink(r *http.Request, found run.Run, in api.LinkRequest) (string, error) {
	if who(r.Context()).session != nil {
		return "", forbidden("a session cannot renew itself: run `dispatch ui`")
	}
	p, err := s.locate(r.Context(), api.Scope{Workspace: in.Workspace})
	if err != nil {
		return "", err
	}
	begun, err := s.newSession(r)
	if err != nil {
		return "", err
	}
	begun.Caller = api.Caller{Keys: in.Keys.Plain(), CoAuthor: in.CoAuthor}
	sealed, err := keyring.Seal(s.Runs.Keys, begun)
	if err != nil {
		return "", err
	}
	page := "http://" + r.Host + "/#/"
	if r.TLS != nil {
		page = "https://" + r.Host + "/#/"
	}
	if found.ID != "" {
		page += "runs/" + found.ID
	}
	query := url.Values{"code": {s.consoleCodes.issue(sealed, "")}}
	if in.Workspace != "" {
		query.Set("workspace", p.workspace.ID)
	}
	return page + "?" + query.Encode(), nil
}

// signIn gives the console the session that its link's code stands for.
func (s *server) signIn(w http.ResponseWriter, r *http.Request) {
	l, ok := s.consoleCodes.redeem(r.PostFormValue("code"))
	if !ok {
		http.Error(w, spentLink, http.StatusUnauthorized)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, sessionPrefix+l.session)
}
