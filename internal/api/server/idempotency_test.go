package server

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (rig *apiRig) withKey(key, token, line, body string) *httptest.ResponseRecorder {
	request := rig.request(token, line, body)
	request.Header.Set(api.IdempotencyHeader, key)
	return rig.serve(request)
}

func (rig *apiRig) count(list string) int {
	return len(answer[[]struct{}](rig, ownerToken, "GET /v1/"+list, ""))
}

const aRun = `{"request":{"prompt":"hi"}}`

func TestARequestThatIsSentTwiceHappensOnce(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, rig *apiRig) {
		live := answer[run.Log](rig, ownerToken, "POST /v1/runs", `{"request":{"prompt":"hi","space":"live"}}`)
		failed := answer[run.Log](rig, ownerToken, "POST /v1/runs", aRun)
		rig.fail(failed.ID)
		queued := func() int { return len(must(rig.db.QueuedMessages(t.Context(), live.ID))) }
		listed := func(list string) func() int { return func() int { return rig.count(list) } }
		for _, c := range []struct {
			key, path, body string
			count           func() int
		}{
			{"run", "runs", aRun, listed("runs")},
			{"message", "messages", aRun, listed("runs")},
			{"goal", "messages", `{"request":{"prompt":"/goal ship"}}`, listed("goals")},
			{"steer", "runs/" + live.ID + "/steer", `{"text":"also"}`, queued},
			{"retry", "runs/" + failed.ID + "/retry", "", listed("runs")},
			{"space", "spaces", "", listed("spaces")},
			{"ticket", "tickets", `{"title":"Later"}`, listed("tickets")},
			{"follow-up", "follow-ups?space=live", `{"text":"again","in":"1d"}`, listed("follow-ups")},
			{"memory", "memory", `{"text":"Tabs."}`, listed("memory")},
			{"member", "members", `{"name":"eve"}`, listed("members")},
		} {
			before := c.count()
			send := func() *httptest.ResponseRecorder { return rig.withKey(c.key, ownerToken, "POST /v1/"+c.path, c.body) }
			answers := make([]*httptest.ResponseRecorder, 4)
			var copies sync.WaitGroup
			for i := range answers {
				copies.Go(func() { answers[i] = send() })
			}
			copies.Wait()
			late := send()
			if late.Header().Get(api.ReplayedHeader) != "true" {
				t.Errorf("%s: a late copy got %d %s, not marked as a replay", c.key, late.Code, late.Body)
			}
			for _, got := range answers {
				if got.Code != http.StatusOK || got.Body.String() != late.Body.String() {
					t.Errorf("%s: one copy got %d %s, and another %s", c.key, got.Code, got.Body, late.Body)
				}
			}
			if made := c.count() - before; made != 1 {
				t.Errorf("%s: five copies made %d", c.key, made)
			}
		}
	})
}

func TestAKeyBelongsToOneUserAndOneRequestForADay(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	synctest.Test(t, func(t *testing.T) {
		rig.t = t
		expect := func(status, runs int, key, token, line, body string) {
			t.Helper()
			got := rig.withKey(key, token, line, body)
			if got.Code != status || rig.count("runs") != runs {
				t.Errorf("got %d and %d runs, want %d and %d: %s", got.Code, rig.count("runs"), status, runs, got.Body)
			}
		}
		expect(http.StatusBadRequest, 0, strings.Repeat("k", 256), ownerToken, "POST /v1/runs", aRun)
		expect(http.StatusBadRequest, 0, "k", ownerToken, "POST /v1/runs", `{"request":{"prompt":"hi","agent":"Nobody"}}`)
		expect(http.StatusOK, 1, "k", ownerToken, "POST /v1/runs", aRun)
		expect(http.StatusUnprocessableEntity, 1, "k", ownerToken, "POST /v1/runs", `{"request":{"prompt":"other"}}`)
		expect(http.StatusUnprocessableEntity, 1, "k", ownerToken, "POST /v1/messages", aRun)
		expect(http.StatusOK, 2, "k", rig.bob, "POST /v1/runs", aRun)
		time.Sleep(keyLifetime - time.Second)
		expect(http.StatusOK, 2, "k", ownerToken, "POST /v1/runs", aRun)
		time.Sleep(time.Second)
		expect(http.StatusOK, 3, "k", ownerToken, "POST /v1/runs", aRun)
	})
}

func TestAnEffectDoesNotCommitWithoutItsKey(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, rig *apiRig) {
		crash := errors.New("the key could not be stored")
		err := rig.db.Atomically(t.Context(), func(ctx context.Context) error {
			must(rig.runs.Accept(ctx, run.Request{Prompt: "hi"}, theOwner))
			store.AfterWrites(ctx, func() { t.Error("work went on after a rollback") })
			return rig.db.Write(ctx, func(*store.Tx) error { return crash })
		})
		if !errors.Is(err, crash) || rig.count("runs") != 0 || rig.count("spaces") != 0 {
			t.Errorf("got %v, %d runs and %d spaces", err, rig.count("runs"), rig.count("spaces"))
		}
	})
}
