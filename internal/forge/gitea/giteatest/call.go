//go:build unix

package giteatest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
)

// Fields is the body of a request.
type Fields = map[string]any

// Call makes a request of the API as the user, and fails the test unless it succeeds.
// The path is that below /api/v1. Both body and result may be nil.
func (u *User) Call(t testing.TB, method, path string, body Fields, result any) {
	t.Helper()
	request := jsonRequest(t, method, u.server.URL+"/api/v1"+path, body)
	request.SetBasicAuth(u.Login, u.server.password)
	send(t, browser(t), request, result)
}

func jsonRequest(t testing.TB, method, address string, body Fields) *http.Request {
	t.Helper()
	encoded, err := json.Marshal(body)
	check(t, err)
	request, err := http.NewRequest(method, address, bytes.NewReader(encoded))
	check(t, err)
	request.Header.Set("Content-Type", "application/json")
	return request
}

// browser returns a client that keeps cookies and follows no redirect.
func browser(t testing.TB) *http.Client {
	t.Helper()
	jar, err := cookiejar.New(nil)
	check(t, err)
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Jar: jar, CheckRedirect: stay, Timeout: patience}
}

func submitForm(t testing.TB, client *http.Client, address string, form url.Values) {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, address, strings.NewReader(form.Encode()))
	check(t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	send(t, client, request, nil)
}

func send(t testing.TB, client *http.Client, request *http.Request, result any) {
	t.Helper()
	response, err := client.Do(request)
	check(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	check(t, err)
	if response.StatusCode >= http.StatusBadRequest {
		t.Fatalf("%s %s: %s: %.1000s", request.Method, request.URL.Path, response.Status, answer)
	}
	if result != nil {
		check(t, json.Unmarshal(answer, result))
	}
}
