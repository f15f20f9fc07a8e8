package engine

import (
	"net/http"
	"net/http/httputil"
	"net/url"
)

// UIPath is where the handler from UI must be mounted, with the prefix left on.
const UIPath = "/temporal/"

// UI returns the bundled Temporal UI, or nil for an outside cluster. The handler adds the
// server's key to each request, so the caller must admit the owner alone.
func (e *Engine) UI() http.Handler {
	if e.bundled == nil {
		return nil
	}
	unavailable := func(w http.ResponseWriter, _ *http.Request, _ error) {
		http.Error(w, "Temporal is restarting. Reload in a moment.", http.StatusServiceUnavailable)
	}
	transport := &http.Transport{DisableKeepAlives: true} // no connection outlives its process
	// The caller's cookie comes along with requests from any page, one on another local port
	// included, so changes are accepted from the UI's own origin only.
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := e.bundled.latest()
		if !p.alive() {
			unavailable(w, r, nil)
			return
		}
		proxy := httputil.ReverseProxy{Transport: transport, ErrorHandler: unavailable, Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: p.UI})
			r.Out.Header.Del("Cookie")
			r.Out.Header.Set("Authorization", "Bearer "+p.Key)
		}}
		proxy.ServeHTTP(w, r)
	}))
}
