package server

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/engine"
	"github.com/dispatch/dispatch/internal/run"
)

const (
	linkLife  = 10 * time.Minute
	spentLink = "This link has been used, or has expired. Run `dispatch ui` for a new one."
)

// cookie opens the Temporal UI, and nothing else. Browsers share cookies among a host's ports, so its name is this installation's own.
func (s *server) cookie() *http.Cookie {
	mac := hmac.New(sha256.New, []byte(s.Token))
	mac.Write([]byte("temporal ui"))
	sum := hex.EncodeToString(mac.Sum(nil))
	return &http.Cookie{Name: "dispatch-" + sum[:8], Value: sum[8:], Path: engine.UIPath, HttpOnly: true, SameSite: http.SameSiteLaxMode}
}

func (s *server) requireCookie(next http.Handler) http.Handler {
	want := s.cookie()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got, err := r.Cookie(want.Name); err != nil || !hmac.Equal([]byte(got.Value), []byte(want.Value)) {
			http.Error(w, "You are not signed in. Run `dispatch ui --temporal` for a link.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// loginCodes keeps the token out of links, which end up in terminals and browser histories.
type loginCodes struct {
	mu    sync.Mutex
	codes map[string]loginCode
}

// loginCode stands for a console's session, or else for a page of the Temporal UI.
type loginCode struct {
	session, page string
	expires       time.Time
}

func (l *loginCodes) issue(c loginCode) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.codes == nil {
		l.codes = map[string]loginCode{}
	}
	maps.DeleteFunc(l.codes, func(_ string, c loginCode) bool { return time.Now().After(c.expires) })
	code := rand.Text()
	c.expires = time.Now().Add(linkLife)
	l.codes[code] = c
	return code
}

// redeem returns the zero value for a code that is unknown, used or expired.
func (l *loginCodes) redeem(code string) loginCode {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.codes[code]
	delete(l.codes, code)
	if time.Now().After(c.expires) {
		return loginCode{}
	}
	return c
}

func (s *server) link(r *http.Request, in api.LinkRequest) (link api.Link, err error) {
	var found run.Run
	if in.Run != "" {
		r.SetPathValue("run", in.Run)
		if found, err = s.findRun(r); err != nil {
			return link, err
		}
	}
	var path string
	if in.Temporal {
		path, err = s.temporalLink(r, found)
	} else {
		path, err = s.consoleLink(r, found, in.Caller)
	}
	if r.TLS != nil {
		return api.Link{URL: "https://" + r.Host + path}, err
	}
	return api.Link{URL: "http://" + r.Host + path}, err
}

// consoleLink has its code in the fragment, which no proxy logs and no link preview uses up.
func (s *server) consoleLink(r *http.Request, found run.Run, c api.Caller) (string, error) {
	if who(r.Context()).console != nil {
		return "", forbidden("a session cannot renew itself: run `dispatch ui`")
	}
	sealed, err := s.sealSession(r, c)
	if err != nil {
		return "", err
	}
	page := "/#/"
	if found.ID != "" {
		page += "runs/" + found.ID
	}
	return page + "?code=" + s.codes.issue(loginCode{session: sealed}), nil
}

func (s *server) temporalLink(r *http.Request, found run.Run) (string, error) {
	if !who(r.Context()).owner() {
		return "", forbidden("only the server's owner may open the Temporal UI, which shows every workspace")
	}
	if s.Engine.UI() == nil {
		return "", run.Invalidf("this server uses %s: open that cluster's own UI", s.Temporal)
	}
	page := engine.UIPath + "namespaces/" + s.Engine.Namespace() + "/workflows"
	if found.ID != "" {
		page += "/" + url.PathEscape(found.WorkflowID)
	}
	return "/login?code=" + s.codes.issue(loginCode{page: page}), nil
}

// signIn gives the console the session that its link's code stands for.
func (s *server) signIn(w http.ResponseWriter, r *http.Request) {
	c := s.codes.redeem(r.PostFormValue("code"))
	if c.session == "" {
		http.Error(w, spentLink, http.StatusUnauthorized)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, c.session)
}

// login signs a browser in to the Temporal UI.
func (s *server) login(w http.ResponseWriter, r *http.Request) {
	c := s.codes.redeem(r.FormValue("code"))
	if c.page == "" {
		http.Error(w, spentLink, http.StatusUnauthorized)
		return
	}
	cookie := s.cookie()
	cookie.Secure = r.TLS != nil
	http.SetCookie(w, cookie)
	http.Redirect(w, r, c.page, http.StatusSeeOther)
}
