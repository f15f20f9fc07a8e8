package engine

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func fetch(t *testing.T, method, url, header, value string) (code int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	check(t, err)
	request.Header.Set(header, value)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(data)
}

func TestTheUIWorksThroughTheProxy(t *testing.T) {
	t.Parallel()
	e := open(t, bundled(t))
	start(t, e, "a/run", 0)
	crash(t, e)
	site := httptest.NewServer(e.UI())
	defer site.Close()
	want := func(method, path, from string, code int, text string) string {
		t.Helper()
		got, body := fetch(t, method, site.URL+path, "Sec-Fetch-Site", from)
		if got != code || !strings.Contains(body, text) {
			t.Fatalf("%s %s: %d, want %d with %q\n%.500s", method, path, got, code, text, body)
		}
		return body
	}

	page := want("GET", "/temporal/namespaces/default/workflows", "none", 200, `base: "/temporal"`)
	want("GET", regexp.MustCompile(`/temporal/_app/[^"]+\.js`).FindString(page), "same-origin", 200, "import")
	want("GET", "/temporal/api/v1/settings", "same-origin", 200, `"DisableNewsFetch":true,"NotifyOnNewVersion":false`)

	const run = "/temporal/api/v1/namespaces/default/workflows/a%2Frun"
	want("POST", run+"/terminate", "same-site", 403, "")
	want("POST", run+"/terminate", "cross-site", 403, "")
	want("POST", run+"/cancel", "same-origin", 200, "")
	want("GET", run+"/history", "same-origin", 200, "CANCEL_REQUESTED")
	want("POST", run+"/terminate", "same-origin", 200, "")
	want("GET", run, "same-origin", 200, "STATUS_TERMINATED")
}
