package server

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/engine"
	"github.com/dispatch/dispatch/internal/lifecycle"
	"github.com/dispatch/dispatch/internal/run"
)

const linkLife = 10 * time.Minute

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
			http.Error(w, "You are not signed in. Run `dispatch ui` for a link.", http.StatusUnauthorized)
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

type loginCode struct {
	page    string
	expires time.Time
}

func (l *loginCodes) issue(page string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.codes == nil {
		l.codes = map[string]loginCode{}
	}
	maps.DeleteFunc(l.codes, func(_ string, c loginCode) bool { return time.Now().After(c.expires) })
	code := rand.Text()
	l.codes[code] = loginCode{page, time.Now().Add(linkLife)}
	return code
}

func (l *loginCodes) redeem(code string) (page string, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.codes[code]
	delete(l.codes, code)
	return c.page, time.Now().Before(c.expires)
}

func (s *server) link(r *http.Request) (api.Link, error) {
	if s.Engine.UI() == nil {
		return api.Link{}, run.Invalidf("this server uses %s: open that cluster's own UI", s.Temporal)
	}
	page := []string{engine.UIPath + "namespaces", s.Engine.Namespace(), "workflows"}
	if id := r.FormValue("run"); id != "" {
		found, err := lifecycle.FindRun(r.Context(), s.DB.Reader, id)
		if err != nil {
			return api.Link{}, err
		}
		page = append(page, url.PathEscape(found.WorkflowID))
	}
	scheme := "http://"
	if r.TLS != nil {
		scheme = "https://"
	}
	return api.Link{URL: scheme + r.Host + "/login?code=" + s.codes.issue(strings.Join(page, "/"))}, nil
}

func (s *server) login(w http.ResponseWriter, r *http.Request) {
	page, ok := s.codes.redeem(r.FormValue("code"))
	if !ok {
		http.Error(w, "This link has been used, or has expired. Run `dispatch ui` for a new one.", http.StatusUnauthorized)
		return
	}
	cookie := s.cookie()
	cookie.Secure = r.TLS != nil
	http.SetCookie(w, cookie)
	http.Redirect(w, r, page, http.StatusSeeOther)
}
