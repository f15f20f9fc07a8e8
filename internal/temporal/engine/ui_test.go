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
	base := e.UIPath()
	crash(t, e)
	site := httptest.NewServer(e.UI())
	defer site.Close()
	want := func(path, text string) string {
		t.Helper()
		code, body := fetch(t, http.MethodGet, site.URL+path, "Authorization", "Bearer replaced")
		if code != http.StatusOK || !strings.Contains(body, text) {
			t.Fatalf("%s: %d, want %q\n%.500s", path, code, text, body)
		}
		return body
	}

	page := want(base+"/namespaces/default/workflows", `base: "`+base+`"`)
	want(regexp.MustCompile(base+`/_app/[^"]+\.js`).FindString(page), "import")
	want(base+"/api/v1/settings", `"DisableNewsFetch":true,"NotifyOnNewVersion":false`)
	want(base+"/api/v1/namespaces/default/workflows/a%2Frun/history", "EXECUTION_STARTED")
}
