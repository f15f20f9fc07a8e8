package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
)

const temporalCookie = "dispatch-temporal"

// temporalUIHandler serves the bundled Temporal UI to signed-in browsers. The UI is third-party code, and it displays text that
// agents wrote, so it must be served on ports of its own. From another origin, a script in it cannot read the console's session.
func (s *server) temporalUIHandler() http.Handler {
	ui := s.Engine.UI()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /login", s.signInToTemporal)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		err := s.checkTemporalCookie(r)
		switch {
		case errors.Is(err, errUnauthorized):
			http.Error(w, "You are not signed in. Run `dispatch ui --temporal` for a link.", http.StatusUnauthorized)
		case err != nil:
			writeError(w, r, err)
		default:
			ui.ServeHTTP(w, r)
		}
	})
	return guardBrowsers(mux)
}

func (s *server) checkTemporalCookie(r *http.Request) error {
	cookie, err := r.Cookie(temporalCookie)
	if err != nil {
		return errUnauthorized
	}
	_, err = s.userOfSession(r.Context(), cookie.Value, temporalUISession)
	return err
}

// temporalOrigin returns the origin at which a request's client can reach the Temporal UI, or an error that says why it cannot.
func (s *server) temporalOrigin(in *Request) (string, error) {
	switch {
	case !in.user.isOwner():
		return "", forbiddenError("only the server's owner may open the Temporal UI, which shows every workspace")
	case len(s.TemporalUIPorts) == 0:
		return "", run.Invalidf("this server uses %s: open that cluster's own UI", s.Temporal)
	case !in.overTLS:
		return "http://" + s.TemporalUIPorts[0].Addr().String(), nil
	case len(s.TemporalUIPorts) == 1:
		return "", run.Invalidf("the Temporal UI is on the server's loopback only: ask on that machine, or give it a port with DISPATCH_TEMPORAL_UI_LISTEN")
	}
	_, port, err := net.SplitHostPort(s.TemporalUIPorts[1].Addr().String())
	if err != nil {
		return "", fmt.Errorf("find the port of the Temporal UI: %w", err)
	}
	return "https://" + net.JoinHostPort(hostname(in.host), port), nil
}

// temporalLink makes a link to the Temporal UI, and to the target's workflow if there is one.
func (s *server) temporalLink(ctx context.Context, in *Request, target run.Run) (string, error) {
	origin, err := s.temporalOrigin(in)
	if err != nil {
		return "", err
	}
	started, err := s.newSession(ctx, in.user)
	if err != nil {
		return "", err
	}
	started.TemporalUI = true
	sealed, err := keyring.Seal(s.Keys, started)
	if err != nil {
		return "", fmt.Errorf("encrypt the session: %w", err)
	}
	page := "/namespaces/" + s.Engine.Namespace() + "/workflows"
	if target.ID != "" {
		page += "/" + url.PathEscape(target.WorkflowID)
	}
	return origin + "/login?code=" + s.temporalCodes.issue(sealed, page), nil
}

// signInToTemporal exchanges a link's code for a cookie. A browser sends a cookie to every port of a host, so another server on
// this machine could receive it. To prevent that, the cookie is limited to the UI's path, which cannot be guessed.
func (s *server) signInToTemporal(w http.ResponseWriter, r *http.Request) {
	redeemed, ok := s.temporalCodes.redeem(r.FormValue("code"))
	if !ok {
		http.Error(w, usedLinkMessage, http.StatusUnauthorized)
		return
	}
	path := s.Engine.UIPath()
	http.SetCookie(w, &http.Cookie{
		Name:     temporalCookie,
		Value:    redeemed.sealedSession,
		Path:     path,
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
		Secure:   r.TLS != nil,
	})
	http.Redirect(w, r, path+redeemed.page, http.StatusSeeOther)
}
