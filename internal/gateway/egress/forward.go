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

// forward relays a request with an absolute URL. Redirects go back to the client, so each hop is judged.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) error {
	// The answer to TRACE is the request, with the credentials that were added to it.
	if r.URL.Scheme != "http" && r.URL.Scheme != "https" || strings.EqualFold(r.Method, http.MethodTrace) {
		http.Error(w, "The gateway relays only http and https, and no TRACE.", http.StatusBadRequest)
		return nil
	}
	destination := p.config.Host.behind(*r.URL)
	way, err := p.admit(r.Context(), &destination)
	if err != nil {
		return err
	}
	if destination.Port() != "" || strings.Contains(way.host, ":") {
		destination.Host = way.address()
	} else {
		destination.Host = way.host
	}
	return p.relay(w, r, destination, way, p.config.Host.authorization(r.Method, &destination))
}

// relay sends a request to a destination that has been admitted. It adds login unless that is empty or the request has its own.
func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, destination url.URL, way route, login string) (err error) {
	reverse := httputil.ReverseProxy{
		Transport: sharingTransport{p, way},
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL, request.Out.Host = &destination, ""
			if login != "" && r.Header.Get("Authorization") == "" {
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
		// A download that breaks off is the client's to report.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	reverse.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, way)))
	return err
}
