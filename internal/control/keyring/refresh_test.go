package keyring

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// hosts are two keyrings with their own connections to one database, which holds one OAuth credential.
type hosts struct {
	keys   [2]*Keyring
	stored credential.Credential
	calls  atomic.Int32
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHosts(t *testing.T, life time.Duration, status int) *hosts {
	h, path := &hosts{}, filepath.Join(t.TempDir(), "db")
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := h.calls.Add(1)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"access_token":"access-%d","refresh_token":"after-%s","expires_in":3600}`, n, r.FormValue("refresh_token"))
	}))
	t.Cleanup(endpoint.Close)
	for i := range h.keys {
		db, err := store.OpenSQLite(t.Context(), path)
		check(t, err)
		t.Cleanup(func() { check(t, db.Close()) })
		h.keys[i], err = New(db, func(string) string { return "" }, "secret")
		check(t, err)
	}
	h.stored = credential.Credential{
		Name: "account", Provider: run.Anthropic, Key: "old",
		Refresh: &credential.Refresh{Token: "marker", URL: endpoint.URL, ExpiresAt: time.Now().Add(life)},
	}
	check(t, h.keys[0].Put(t.Context(), h.stored))
	return h
}

// race has many ask at once, and expects each to get a key, or an error, that holds want.
func (h *hosts) race(t *testing.T, want string) {
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() {
			key, err := h.keys[i%2].Current(t.Context(), h.stored)
			if got := fmt.Sprint(key, err); !strings.Contains(got, want) || strings.Contains(got, "marker") {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
	group.Wait()
}

func TestAnExpiredTokenIsRefreshedOnce(t *testing.T) {
	h := newHosts(t, -time.Minute, http.StatusOK)
	h.race(t, "access-1")
	stored, err := h.keys[1].Stored(t.Context(), h.keys[1].db.Reader)
	if check(t, err); h.calls.Load() != 1 || stored[0].Refresh.Token != "after-marker" {
		t.Errorf("after %d refreshes, the refresh token is %q", h.calls.Load(), stored[0].Refresh.Token)
	}
}

func TestTheOldTokenServesWhileRefreshingFails(t *testing.T) {
	h := newHosts(t, 4*time.Minute, http.StatusServiceUnavailable)
	if h.race(t, "old"); h.calls.Load() != 1 {
		t.Errorf("the failing endpoint was called %d times", h.calls.Load())
	}
}

func TestAllWhoWaitHearOfARefusedRefresh(t *testing.T) {
	h := newHosts(t, -time.Minute, http.StatusBadRequest)
	h.race(t, "answered 400: sign in again")
	rows, err := h.keys[0].db.Credentials(t.Context())
	check(t, err)
	check(t, h.keys[0].db.Write(t.Context(), func(tx *store.Tx) error {
		leased, err := tx.LeaseCredential(t.Context(), rows[0], time.Now())
		if !leased {
			t.Error("the lease is still held, so the next run would wait for nothing")
		}
		return err
	}))
}

func TestAKeyIsNotSentWhereItsPredecessorLed(t *testing.T) {
	h := newHosts(t, time.Hour, http.StatusOK)
	check(t, h.keys[0].Put(t.Context(), credential.Credential{Name: h.stored.Name, Provider: run.Anthropic, BaseURL: "https://other.test", Key: "marker"}))
	h.race(t, "has been replaced")
}

func TestAnotherSecretOpensNothing(t *testing.T) {
	h := newHosts(t, time.Hour, http.StatusOK)
	other, err := New(h.keys[0].db, nil, "another")
	check(t, err)
	if _, err := other.Stored(t.Context(), other.db.Reader); err == nil || !strings.Contains(err.Error(), `"account"`) {
		t.Errorf("the error is %v", err)
	}
}
