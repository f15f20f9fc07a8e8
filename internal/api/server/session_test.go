package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/store"
)

func newServer(t *testing.T) *server {
	db, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	keys, err := keyring.New(db, nil, "secret")
	if err != nil {
		t.Fatal(err)
	}
	return &server{Config: Config{Token: "owner's", DB: db, Runs: &runs.Service{Keys: keys}}}
}

func request(ctx context.Context, token, target string) *http.Request {
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, target, nil)
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

func TestLinksAndSessionsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t)
		newCode := func() string {
			var link api.Link
			answer := httptest.NewRecorder()
			s.admit(true, replyTo(s.link).handle)(answer, request(t.Context(), s.Token, "/"))
			if err := json.Unmarshal(answer.Body.Bytes(), &link); err != nil {
				t.Fatal(err)
			}
			_, code, _ := strings.Cut(link.URL, "code=")
			return code
		}

		early, late := newCode(), newCode()
		time.Sleep(linkLife - time.Second)
		l, ok := s.consoleCodes.redeem(early)
		if !ok {
			t.Fatal("a link expired early")
		}
		time.Sleep(2 * time.Second)
		if _, ok := s.consoleCodes.redeem(late); ok {
			t.Error("a link outlived its time")
		}

		time.Sleep(sessionLife - time.Hour)
		if a, err := s.authenticate(request(t.Context(), sessionPrefix+l.session, "/")); err != nil || !a.owner() {
			t.Errorf("in its last hour, a session gave %+v, %v", a, err)
		}
		time.Sleep(time.Hour)
		if _, err := s.authenticate(request(t.Context(), sessionPrefix+l.session, "/")); !errors.Is(err, errUnauthorized) {
			t.Errorf("past its time, a session gave %v", err)
		}
	})
}
