package engine

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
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
		proxy := httputil.ReverseProxy{Transport: transport, ErrorHandler: unavailable, ModifyResponse: cacheAssets, Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: p.UI})
			r.Out.Header.Del("Cookie")
			r.Out.Header.Set("Authorization", "Bearer "+p.Key)
		}}
		proxy.ServeHTTP(w, r)
	})
}

// cacheAssets lets the browser keep the hundreds of files that each page loads. They are named after their content.
func cacheAssets(response *http.Response) error {
	if response.StatusCode == http.StatusOK && strings.Contains(response.Request.URL.EscapedPath(), "/_app/immutable/") {
		response.Header.Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	return nil
}
