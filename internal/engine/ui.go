package engine

import (
	"net/http"
	"net/http/httputil"
	"net/url"
)

// UIPath is the path below which the bundled UI has its pages. It never changes, and cannot be guessed.
func (e *Engine) UIPath() string { return e.bundled.latest().UIPath }

// UI returns the bundled Temporal UI, or nil for an outside cluster. The handler adds the
// server's key to each request, so the caller must admit the owner alone, and refuse other sites' requests.
func (e *Engine) UI() http.Handler {
	if e.bundled == nil {
		return nil
	}
	unavailable := func(w http.ResponseWriter, _ *http.Request, _ error) {
		http.Error(w, "Temporal is restarting. Reload in a moment.", http.StatusServiceUnavailable)
	}
	transport := &http.Transport{DisableKeepAlives: true} // no connection outlives its process
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	})
}
