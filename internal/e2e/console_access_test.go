package e2e

import (
	"net/http"
	"strings"
)

func (d dashboard) guards() {
	session := evaluate[string](d.tab, `localStorage.getItem("dispatch.session")`)
	announced, _ := d.home.Server()
	for _, c := range []struct {
		name, route, host, site, token string
		want                           int
	}{
		{"the session", "GET /v1/runs", "localhost", "same-origin", session, http.StatusOK},
		{"a changed session", "GET /v1/runs", "", "", session[:len(session)-8], http.StatusUnauthorized},
		{"the owner's secrets", "GET /v1/env", "", "", session, http.StatusForbidden},
		{"a renewal", "POST /v1/links", "", "", session, http.StatusForbidden},
		{"a foreign host", "GET /", "console.example.com", "", session, http.StatusForbidden},
		{"another site", "POST /v1/retries", "", "cross-site", session, http.StatusForbidden},
		{"another port", "POST /v1/retries", "", "same-site", session, http.StatusForbidden},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		request, err := http.NewRequestWithContext(d.context(), method, announced.URL+path, nil)
		d.check(err)
		request.Host, request.Header = c.host, http.Header{"Authorization": {"Bearer " + c.token}, "Sec-Fetch-Site": {c.site}}
		response, err := http.DefaultClient.Do(request)
		d.check(err)
		if d.check(response.Body.Close()); response.StatusCode != c.want {
			d.t.Errorf("%s gave %d, want %d", c.name, response.StatusCode, c.want)
		}
	}

	link := d.dispatch("ui")
	d.open(link)
	d.click("button", "Sign out")
	d.open(link)
	d.sees("h1", "not signed in")
}

func (d dashboard) member() {
	d.open(d.as(d.dispatch("users", "add", "eve", "--workspaces", "other")).dispatch("ui"))
	d.sees(".user", "eve")
	d.sees(".tile", "1 of 1")
	d.visit("runs/" + d.done)
	d.sees(".callout", "not found")
	d.dispatch("users", "rm", "eve")
	d.sees("h1", "not signed in")
}
