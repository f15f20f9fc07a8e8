package forge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func get(t *testing.T, client *http.Client, address, token string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", token)
	request.Header.Set("Private-Token", token)
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s, %v", address, response.Status, err)
	}
	return string(body)
}

func TestRequestsAreConditional(t *testing.T) {
	var version, downloads atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The tag is the same for all credentials, and the answer is not.
		tag := fmt.Sprintf(`W/"%d"`, version.Load())
		w.Header().Set("ETag", tag)
		w.Header().Set("Cache-Control", "private, max-age=60")
		w.Header().Set("Content-Type", "application/json")
		if r.Header.Get("If-None-Match") == tag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		downloads.Add(1)
		fmt.Fprint(w, r.Header.Get("Authorization"), " ", version.Load())
		if r.URL.Path == "/large" {
			fmt.Fprint(w, strings.Repeat(" ", 1<<20))
		}
	}))
	defer server.Close()
	cache := newETagCache(server.Client().Transport, 10*entryOverhead)
	client := &http.Client{Transport: cache}
	expect := func(path, token, want string, wantDownloads int64) {
		t.Helper()
		before := downloads.Load()
		got := get(t, client, server.URL+path, token)
		if made := downloads.Load() - before; got != want || made != wantDownloads {
			t.Errorf("%s for %s: %.20q after %d downloads", path, token, got, made)
		}
	}

	expect("/a", "alice", "alice 0", 1)
	expect("/a", "alice", "alice 0", 0)
	expect("/a", "bob", "bob 0", 1)
	version.Add(1)
	expect("/a", "alice", "alice 1", 1)
	for range 2 {
		expect("/large", "alice", "alice 1"+strings.Repeat(" ", 1<<20), 1)
	}
	expect("/a", "alice", "alice 1", 0)
	for i := range 20 {
		expect(fmt.Sprint("/", i), "alice", "alice 1", 1)
	}
	expect("/19", "alice", "alice 1", 0)
	expect("/a", "alice", "alice 1", 1)
	if cache.bytes > cache.maxBytes || cache.entries.Len() != 9 {
		t.Errorf("the cache holds %d bytes in %d entries", cache.bytes, cache.entries.Len())
	}
}

func TestARedirectKeepsTheTokenOnItsServer(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.FormValue("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		fmt.Fprint(w, r.Header.Get("Authorization"), r.Header.Get("Private-Token"))
	})
	// The two differ only in their ports, which package http alone would take for one server.
	server, storage := httptest.NewServer(echo), httptest.NewServer(echo)
	defer server.Close()
	defer storage.Close()
	if got := get(t, NewHTTPClient(), server.URL+"?to=/renamed", "x"); got != "xx" {
		t.Errorf("the same server got %q", got)
	}
	if got := get(t, NewHTTPClient(), server.URL+"?to="+storage.URL, "x"); got != "" {
		t.Errorf("another server got %q", got)
	}
}
