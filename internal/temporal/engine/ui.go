package engine

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
)

// UIPath is the path below which the bundled UI has its pages. It never changes, and cannot be guessed.
func (e *Engine) UIPath() string { return e.bundled.latest().UIPath }

// UI returns a reverse proxy to the bundled Temporal UI, or nil for an outside cluster. The proxy adds the
// server's key to each request. So the caller must let only the owner through, and refuse requests from other sites.
func (e *Engine) UI() http.Handler {
	if e.bundled == nil {
		return nil
	}
	// A connection that was kept could outlive the process at its other end.
	transport := &http.Transport{DisableKeepAlives: true}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server := e.bundled.latest()
		if !server.alive() {
			answerRestarting(w)
			return
		}
		proxy := httputil.ReverseProxy{
			Transport: transport,
			Rewrite: func(request *httputil.ProxyRequest) {
				request.SetURL(&url.URL{Scheme: "http", Host: server.UI})
				request.Out.Header.Del("Cookie")
				request.Out.Header.Set("Authorization", "Bearer "+server.Key)
			},
			ModifyResponse: cacheAssets,
			ErrorHandler:   func(w http.ResponseWriter, _ *http.Request, _ error) { answerRestarting(w) },
		}
		proxy.ServeHTTP(w, r)
	})
}

func answerRestarting(w http.ResponseWriter) {
	http.Error(w, "Temporal is restarting. Reload in a moment.", http.StatusServiceUnavailable)
}

// cacheAssets lets the browser keep the hundreds of files that each page loads. Their names change with their content.
func cacheAssets(response *http.Response) error {
	if response.StatusCode == http.StatusOK && strings.Contains(response.Request.URL.EscapedPath(), "/_app/immutable/") {
		response.Header.Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	return nil
}
