package client

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatch/dispatch/internal/api"
)

// roundTripper stands in for the network, so that these tests can run in simulated time.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func clientOf(f roundTripper) *Client { return &Client{URL: "http://localhost", transport: f} }

func respond(status int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
}

// breakOff takes a request, and then loses the connection.
func breakOff(r *http.Request) (*http.Response, error) {
	httptrace.ContextClientTrace(r.Context()).WroteHeaders()
	return nil, io.ErrUnexpectedEOF
}

var errRefused = &net.OpError{Op: "dial", Err: errors.New("connection refused")}

func TestAPostIsSentAgainUnderItsKey(t *testing.T) {
	for name, lose := range map[string]roundTripper{
		"a broken connection": breakOff,
		"half an answer":      func(*http.Request) (*http.Response, error) { return respond(http.StatusOK, `"do`) },
		"a proxy's timeout":   func(*http.Request) (*http.Response, error) { return respond(http.StatusGatewayTimeout, "") },
	} {
		synctest.Test(t, func(t *testing.T) {
			var keys []string
			c := clientOf(func(r *http.Request) (*http.Response, error) {
				keys = append(keys, r.Header.Get(api.IdempotencyHeader))
				switch len(keys) {
				case 1:
					return lose(r)
				case 2:
					return nil, errRefused // the server is restarting
				}
				return respond(http.StatusOK, `"done"`)
			})
			for range 2 {
				if got, err := Post[string](t.Context(), c, "runs", "task"); got != "done" || err != nil {
					t.Fatalf("%s: got %q, %v", name, got, err)
				}
			}
			if len(keys) != 4 || keys[0] == "" || keys[1] != keys[0] || keys[2] != keys[0] || keys[3] == keys[0] {
				t.Errorf("%s: two requests were sent with the keys %q", name, keys)
			}
		})
	}
}

func TestAPostThatReachedNoServerIsNotSentAgain(t *testing.T) {
	tries := 0
	c := clientOf(func(*http.Request) (*http.Response, error) {
		tries++
		return nil, errRefused
	})
	if _, err := Post[string](t.Context(), c, "runs", "task"); !errors.Is(err, ErrNoServer) || tries != 1 {
		t.Errorf("got %v after %d tries", err, tries)
	}
}

func TestAnAnswerThatStaysLostIsReportedAsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(breakOff)
		if _, err := Post[string](t.Context(), c, "runs", "task"); err == nil || !strings.Contains(err.Error(), "may have been carried out") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAFrozenServerIsNoticedAndASlowRequestIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		freezes := time.Now().Add(90 * time.Minute)
		c := clientOf(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/healthz" && time.Now().Before(freezes) {
				return respond(http.StatusOK, "")
			}
			select {
			case <-time.After(time.Hour):
				return respond(http.StatusOK, `"done"`)
			case <-r.Context().Done():
				return nil, r.Context().Err()
			}
		})
		if got, err := Get[string](t.Context(), c, "runs"); got != "done" || err != nil {
			t.Errorf("a slow request gave %q, %v", got, err)
		}
		_, err := Post[string](t.Context(), c, "runs", "task")
		if !errors.Is(err, ErrFrozen) || time.Since(freezes) > probeInterval+probeTimeout {
			t.Errorf("%s of simulated time after the freeze, got %v", time.Since(freezes), err)
		}
	})
}
