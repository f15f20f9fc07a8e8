// Package portproxy shows a browser a web server that is behind a tunnel, such as an agent's dev server in its sandbox.
package portproxy

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// CookiePrefix starts the name of each of Dispatch's own cookies. A browser sends the cookies of a host to all its ports,
// so those are kept from the server behind the tunnel, and it cannot set them.
const CookiePrefix = "dispatch-"

// New returns a handler that passes every request, WebSockets included, to the server that dial connects to.
// That server is told that it is being asked as localhost:port, which dev servers expect.
func New(port int, dial func(context.Context) (net.Conn, error)) http.Handler {
	inside := fmt.Sprint("localhost:", port)
	return &httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
			DisableCompression:  true,
			MaxIdleConnsPerHost: 8,
			IdleConnTimeout:     30 * time.Second,
		},
		FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: inside})
			if origin, err := url.Parse(r.In.Header.Get("Origin")); err == nil && origin.Host == r.In.Host {
				r.Out.Header.Set("Origin", "http://"+inside)
			}
			dropOwnCookies(r.Out.Header)
		},
		ModifyResponse: func(response *http.Response) error {
			header := response.Header
			header["Set-Cookie"] = slices.DeleteFunc(header["Set-Cookie"], isOwnCookie)
			// A redirect to the server's own address would lead the browser to that port of the user's machine.
			if to, err := url.Parse(header.Get("Location")); err == nil && to.Port() == strconv.Itoa(port) && IsLocal(to.Hostname()) {
				to.Scheme, to.Host = "", ""
				header.Set("Location", cmp.Or(to.String(), "/"))
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, fmt.Sprintf("Dispatch cannot show port %d: %v", port, err), http.StatusBadGateway)
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}
}

// IsLocal reports whether a host's name means the machine itself, whatever DNS says.
func IsLocal(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && (address.IsLoopback() || address.IsUnspecified()))
}

func isOwnCookie(pair string) bool { return strings.HasPrefix(strings.TrimSpace(pair), CookiePrefix) }

func dropOwnCookies(header http.Header) {
	pairs := slices.DeleteFunc(strings.Split(strings.Join(header.Values("Cookie"), ";"), ";"), isOwnCookie)
	header.Del("Cookie")
	if kept := strings.TrimSpace(strings.Join(pairs, ";")); kept != "" {
		header.Set("Cookie", kept)
	}
}
