package server

import (
	"errors"
	"net"
	"net/http"
	"net/url"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
)

const temporalCookie = "dispatch-temporal"

// temporalUI guards the bundled Temporal UI. That is others' code, and it shows what agents wrote, so it must be served on
// ports of its own: from another origin, it cannot read the console's session.
func (s *server) temporalUI() http.Handler {
	ui, mux := s.Engine.UI(), http.NewServeMux()
	mux.HandleFunc("GET /login", s.signInToTemporal)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		cookie, err := r.Cookie(temporalCookie)
		if err == nil {
			_, err = s.sessionHolder(r.Context(), cookie.Value, true)
		}
		switch {
		case errors.Is(err, http.ErrNoCookie) || errors.Is(err, errUnauthorized):
			http.Error(w, "You are not signed in. Run `dispatch ui --temporal` for a link.", http.StatusUnauthorized)
		case err != nil:
			fail(w, r, err)
		default:
			ui.ServeHTTP(w, r)
		}
	})
	return guardBrowsers(mux)
}

// temporalOrigin is where whoever makes the request finds the Temporal UI, or says why they cannot.
func (s *server) temporalOrigin(r *http.Request) (string, error) {
	switch {
	case !who(r.Context()).owner():
		return "", forbidden("only the server's owner may open the Temporal UI, which shows every workspace")
	case len(s.TemporalUIPorts) == 0:
		return "", run.Invalidf("this server uses %s: open that cluster's own UI", s.Temporal)
	case r.TLS == nil:
		return "http://" + s.TemporalUIPorts[0].Addr().String(), nil
	case len(s.TemporalUIPorts) == 1:
		return "", run.Invalidf("the Temporal UI is on the server's loopback only: ask on that machine, or give it a port with DISPATCH_TEMPORAL_UI_LISTEN")
	}
	_, port, err := net.SplitHostPort(s.TemporalUIPorts[1].Addr().String())
	return "https://" + net.JoinHostPort(hostname(r), port), err
}

func (s *server) temporalLink(r *http.Request, found run.Run) (string, error) {
	origin, err := s.temporalOrigin(r)
	if err != nil {
		return "", err
	}
	begun, err := s.newSession(r)
	if err != nil {
		return "", err
	}
	begun.TemporalUI = true
	sealed, err := keyring.Seal(s.Runs.Keys, begun)
	if err != nil {
		return "", err
	}
	page := "/namespaces/" + s.Engine.Namespace() + "/workflows"
	if found.ID != "" {
		page += "/" + url.PathEscape(found.WorkflowID)
	}
	return origin + "/login?code=" + s.temporalCodes.issue(sealed, page), nil
}

// signInToTemporal turns a link's code into a cookie. A browser sends a cookie to all of a host's ports, but only below the
// cookie's path, which no other server there can guess.
func (s *server) signInToTemporal(w http.ResponseWriter, r *http.Request) {
	l, ok := s.temporalCodes.redeem(r.FormValue("code"))
	if !ok {
		http.Error(w, spentLink, http.StatusUnauthorized)
		return
	}
	path := s.Engine.UIPath()
	cookie := &http.Cookie{Name: temporalCookie, Value: l.session, Path: path, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	cookie.Secure = r.TLS != nil
	http.SetCookie(w, cookie)
	http.Redirect(w, r, path+l.page, http.StatusSeeOther)
}
