package e2e

import (
	"net/http"
	"net/url"
	"strings"
)

// probe is a request as a browser might make it, and the status that it must get.
type probe struct {
	name, route string
	// host and site are the headers Host and Sec-Fetch-Site.
	host, site, token, cookie string
	want                      int
}

// send returns the answer's headers. It follows no redirect.
func (w *world) send(origin string, p probe) http.Header {
	w.t.Helper()
	method, path, _ := strings.Cut(p.route, " ")
	request, err := http.NewRequestWithContext(w.context(), method, origin+path, nil)
	w.check(err)
	request.Host, request.Header = p.host, http.Header{"Authorization": {"Bearer " + p.token}, "Sec-Fetch-Site": {p.site}, "Cookie": {p.cookie}}
	response, err := http.DefaultTransport.RoundTrip(request)
	w.check(err)
	if w.check(response.Body.Close()); response.StatusCode != p.want {
		w.t.Errorf("%s gave %d, want %d", p.name, response.StatusCode, p.want)
	}
	return response.Header
}

func (d dashboard) guards() {
	link := d.dispatch("ui", "--workspace", "other")
	d.open(link)
	d.sees("h2", "of 1 idle")
	session, api := evaluate[string](d.tab, `localStorage.getItem("dispatch.session")`), evaluate[string](d.tab, "location.origin")

	workflows, err := url.Parse(evaluate[string](d.tab, `import("/console/api.js").then(api => api.post("links", {temporal: true})).then(link => link.url)`))
	d.check(err)
	temporal, login := "http://"+workflows.Host, "GET "+workflows.RequestURI()
	cookie, err := http.ParseSetCookie(d.send(temporal, probe{name: "the Temporal link", route: login, want: http.StatusSeeOther}).Get("Set-Cookie"))
	d.check(err)
	if temporal == api || len(cookie.Path) < 20 {
		d.t.Errorf("the console is at %s, and the Temporal UI at %s, with a cookie for %s", api, temporal, cookie.Path)
	}
	jar, list := cookie.Name+"="+cookie.Value, cookie.Path+"/api/v1/namespaces/default/workflows"

	for _, p := range []probe{
		{name: "the session", route: "GET /v1/runs", host: "localhost", site: "same-origin", token: session, want: http.StatusOK},
		{name: "an unknown route", route: "GET /v1/nothing", token: session, want: http.StatusNotFound},
		{name: "a changed session", route: "GET /v1/runs", token: session[:len(session)-8], want: http.StatusUnauthorized},
		{name: "the Temporal UI's session", route: "GET /v1/runs", token: "dispatch-session-" + cookie.Value, cookie: jar, want: http.StatusUnauthorized},
		{name: "the Temporal UI at the console's origin", route: "GET " + list, token: session, cookie: jar, want: http.StatusNotFound},
		{name: "the owner's secrets", route: "GET /v1/env", token: session, want: http.StatusForbidden},
		{name: "a renewal", route: "POST /v1/links", token: session, want: http.StatusForbidden},
		{name: "a foreign host", route: "GET /", host: "console.invalid", token: session, want: http.StatusForbidden},
		{name: "another site", route: "POST /v1/retries", site: "cross-site", token: session, want: http.StatusForbidden},
		{name: "another port", route: "POST /v1/retries", site: "same-site", token: session, want: http.StatusForbidden},
	} {
		d.send(api, p)
	}
	for _, p := range []probe{
		{name: "the cookie", route: "GET " + list, cookie: jar, want: http.StatusOK},
		{name: "no cookie", route: "GET " + list, token: session, want: http.StatusUnauthorized},
		{name: "a used link", route: login, want: http.StatusUnauthorized},
		{name: "a foreign host", route: "GET " + list, host: "temporal.invalid", cookie: jar, want: http.StatusForbidden},
		{name: "another port", route: "POST " + list + "/any/terminate", site: "same-site", cookie: jar, want: http.StatusForbidden},
	} {
		d.send(temporal, p)
	}
	page := d.send(temporal, probe{name: "the Temporal UI's page", route: "GET " + cookie.Path + "/", cookie: jar, want: http.StatusOK})
	d.mentions("its policy", strings.Join(page.Values("Content-Security-Policy"), ", "), "default-src 'self'", "script-src 'self' 'sha256-")

	d.click("button", "Sign out")
	d.sees("h1", "not signed in")
	d.send(api, probe{name: "a session that signed out", route: "GET /v1/runs", token: session, want: http.StatusUnauthorized})
	d.send(temporal, probe{name: "its cookie", route: "GET " + list, cookie: jar, want: http.StatusUnauthorized})
	d.open(link)
	d.sees(".notice", "That link has been used")
}

func (d dashboard) member() {
	d.open(d.as(d.dispatch("users", "add", "eve", "--workspaces", "other")).dispatch("ui"))
	d.sees(".user", "eve")
	d.sees("h2", "1 of 1 idle")
	d.visit("tickets")
	d.sees(".cards[data-empty^=None]", "")
	ticket := d.dispatch("ticket", "new", "Show Eve around", "--workspace", "other")
	d.dispatch("space", "share", "ticket-"+ticket[:8], "--workspace", "other")
	d.sees(".ticket", "Show Eve around")
	d.visit("runs/" + d.done)
	d.sees(".callout", "not found")
	d.dispatch("users", "add", "eve", "--workspaces", "default")
	d.sees("h1", "Retry failed webhooks")
	d.dispatch("users", "rm", "eve")
	d.sees("h1", "not signed in")
}
