package egress

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
)

var errHostProxyLogin = errors.New("the server's own proxy wants other credentials than its HTTP_PROXY or HTTPS_PROXY holds")

// forward serves a plain proxy request, which has an absolute URL. Redirects are passed back to the
// client and not followed, so that every host on the way is checked against the rules.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) error {
	// TRACE is refused because its response echoes the request, with any credentials that the proxy has added.
	if !isWebURL(r.URL) || strings.EqualFold(r.Method, http.MethodTrace) {
		http.Error(w, "The gateway relays only http and https, and no TRACE.", http.StatusBadRequest)
		return nil
	}
	destination := p.config.Host.resolveStandIn(*r.URL)
	checked, err := p.admit(r.Context(), &destination)
	if err != nil {
		return err
	}
	// The request goes to the canonical spelling of the host, which is the one that was checked.
	if destination.Port() != "" || strings.Contains(checked.Host, ":") {
		destination.Host = checked.Address()
	} else {
		destination.Host = checked.Host
	}
	return p.relay(w, r, destination, checked)
}

// relay sends a request to a destination that has been admitted, and copies the response to the client.
// A download from a mirror gets the mirror's login, unless it brings one of its own.
func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, destination url.URL, checked route) (err error) {
	login := p.config.Host.authorization(r.Method, &destination)
	reverse := httputil.ReverseProxy{
		Transport: cachingTransport{Proxy: p, checked: checked},
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL = &destination
			request.Out.Host = ""
			if own := r.Header.Get("Authorization"); login != "" && (own == "" || own == PlaceholderLogin) {
				request.Out.Header.Set("Authorization", login)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusProxyAuthRequired {
				return errHostProxyLogin
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) { err = failure },
		// An interrupted download is not logged here. The client notices it and reports it.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	reverse.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, checked)))
	return err
}

func isWebURL(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }
