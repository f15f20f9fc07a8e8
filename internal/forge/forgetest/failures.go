package forgetest

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/forge"
)

const token = "the-secret-token"

// failures tries a client on servers that answer every request in one wrong way.
func failures(t *testing.T, f Forge) {
	ctx := t.Context()
	item := forge.Item{Number: 1}
	serve := func(answer http.HandlerFunc) (forge.Client, *atomic.Int64) {
		var requests atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			answer(w, r)
		}))
		t.Cleanup(server.Close)
		client := must(f.NewClient(forge.Config{BaseURL: server.URL, Repo: "acme/app", Token: token, HTTP: forge.NewHTTPClient()}))(t)
		same(t, "the requests that making a client takes", requests.Load(), 0)
		return client, &requests
	}

	reset := time.Now().Add(time.Hour).Truncate(time.Second)
	for name, test := range map[string]struct {
		status    int
		header    map[string]string
		temporary bool
		retryAt   time.Time
	}{
		"a refusal":      {status: http.StatusForbidden},
		"an outage":      {status: http.StatusBadGateway, temporary: true},
		"GitHub's limit": {http.StatusForbidden, map[string]string{"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": fmt.Sprint(reset.Unix())}, true, reset},
		"GitLab's limit": {http.StatusTooManyRequests, map[string]string{"RateLimit-Remaining": "0", "RateLimit-Reset": fmt.Sprint(reset.Unix())}, true, reset},
	} {
		client, requests := serve(func(w http.ResponseWriter, r *http.Request) {
			for name, value := range test.header {
				w.Header().Set(name, value)
			}
			w.WriteHeader(test.status)
			fmt.Fprintf(w, `{"message": "no to\u001b%s"}`, r.Header.Get("Authorization"))
		})
		err := client.PostComment(ctx, item, "Once.")
		failure, ok := errors.AsType[*forge.Error](err)
		if !ok {
			t.Fatalf("%s: %v", name, err)
		}
		same(t, name, *failure, forge.Error{Status: test.status, Message: "no to Bearer ***", RetryAt: test.retryAt}, "Forge")
		same(t, "whether "+name+" is temporary", failure.Temporary(), test.temporary)
		same(t, "the requests that met "+name, requests.Load(), 1)
		if strings.Contains(err.Error(), token) {
			t.Errorf("%s shows the token: %v", name, err)
		}
	}

	client, requests := serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if err := client.PostComment(ctx, item, "Once."); err == nil || forge.Refusal(err).Status != 0 || requests.Load() != 1 {
		t.Errorf("a lost response, after %d requests: %v", requests.Load(), err)
	}

	client, _ = serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in to the proxy</html>") })
	if _, err := client.Repo(ctx); err == nil || !strings.Contains(err.Error(), "check its URL") {
		t.Errorf("a server that is no forge: %v", err)
	}

	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), token) || r.Method != http.MethodGet {
			t.Errorf("another server got %s with %v", r.Method, r.Header)
		}
		fmt.Fprint(w, "{}")
	}))
	defer elsewhere.Close()
	for _, status := range []int{http.StatusFound, http.StatusTemporaryRedirect} {
		client, _ = serve(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere.URL, status) })
		must(client.Self(ctx))(t)
		if client.PostComment(ctx, item, "Where to?") == nil {
			t.Errorf("a comment that was redirected with %d counts as posted", status)
		}
	}

	for _, config := range []forge.Config{
		{BaseURL: "ftp://127.0.0.1", Repo: "acme/app"},
		{BaseURL: "http://user:password@127.0.0.1", Repo: "acme/app"},
		{BaseURL: elsewhere.URL, Repo: "app"},
		{BaseURL: elsewhere.URL, Repo: "../app"},
		{BaseURL: elsewhere.URL, Repo: "acme/app?x"},
		{BaseURL: elsewhere.URL, Repo: "acme/app", Token: "two words"},
	} {
		if _, err := f.NewClient(config); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}
