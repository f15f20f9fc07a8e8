// Package console serves the web console: static files that call the HTTP API from the browser.
// They hold no data, so they are served without authentication.
package console

import (
	"embed"
	"net/http"
	"path"
)

//go:embed static
var files embed.FS

// contentSecurityPolicy lets the page load only its own files and call only its own API. It also requires Trusted Types and allows
// no policy for them, so the browser refuses every API that would turn a string into markup or code, such as innerHTML.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Mount serves the page at the root, and its files below /console/.
func Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", serve)
	mux.HandleFunc("GET /console/{file...}", serve)
}

func serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-DNS-Prefetch-Control", "off")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, files, path.Join("static", r.PathValue("file"))) //nolint:gosec // only embedded files can be named
}
