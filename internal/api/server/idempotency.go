package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// keyLifetime is how long a request that is sent again gets its first answer.
const keyLifetime = 24 * time.Hour

var (
	validKey     = regexp.MustCompile(`^[ -~]{1,255}$`)
	errKeyReused = errors.New("this " + api.IdempotencyHeader + " was used for another request: send a new key with each new request")
)

// creates marks a route whose effect must not happen twice. With an idempotency key, its writes and the key commit together,
// so its handler must keep the rules of store.Atomically. Any other POST route must be safe to repeat.
func (r route) creates() route {
	r.atomic = true
	return r
}

// idempotent answers a request whose key has been seen before with the first answer, and does nothing else for it.
// Only successes are recorded, so a request that was refused may be sent again under its key.
func (s *server) idempotent(target route) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		keys := r.Header.Values(api.IdempotencyHeader)
		if len(keys) == 0 || r.Method != http.MethodPost {
			return target.handle(w, r)
		}
		if len(keys) > 1 || !validKey.MatchString(keys[0]) {
			return run.Invalidf("send one %s of 1 to 255 printable ASCII characters, such as a UUID", api.IdempotencyHeader)
		}
		fingerprint, err := fingerprintOf(r)
		if err != nil {
			return err
		}
		record := store.IdempotencyRecord{UserID: who(r.Context()).ID, Key: keys[0], Fingerprint: fingerprint}
		if err := s.replay(r.Context(), w, record); !errors.Is(err, store.ErrNotFound) {
			return err
		}

		answer, failure := s.handleAndRecord(r, target, record)
		if failure == nil {
			return writeJSON(w, answer)
		}
		// A copy of the request may have been under way at the same time. If that won, this one failed on its effect or its key.
		if err := s.replay(r.Context(), w, record); err == nil || errors.Is(err, errKeyReused) {
			return err
		}
		return failure
	}
}

// fingerprintOf hashes a request's path, query and body, and leaves the body to be read again.
func fingerprintOf(r *http.Request) (string, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
	if err != nil {
		return "", run.Invalidf("the request's body cannot be read: %v", err)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	sum := sha256.Sum256(fmt.Appendf(nil, "%s?%s\n%s", r.URL.EscapedPath(), r.URL.Query().Encode(), body))
	return hex.EncodeToString(sum[:]), nil
}

// replay writes the recorded answer to a request. It returns store.ErrNotFound if there is none.
func (s *server) replay(ctx context.Context, w http.ResponseWriter, request store.IdempotencyRecord) error {
	recorded, err := s.DB.IdempotencyRecord(ctx, request.UserID, request.Key)
	if err != nil {
		return err
	}
	if recorded.Fingerprint != request.Fingerprint {
		return errKeyReused
	}
	answer, err := keyring.Open[string](s.Runs.Keys, recorded.Sealed)
	if err != nil {
		return err
	}
	w.Header().Set(api.ReplayedHeader, "true")
	return writeJSON(w, answer)
}

// handleAndRecord runs a route's handler, and stores its answer under the record's key.
func (s *server) handleAndRecord(r *http.Request, target route, record store.IdempotencyRecord) (string, error) {
	response := &bufferedResponse{header: http.Header{}}
	remember := func(ctx context.Context) (err error) {
		if record.Sealed, err = keyring.Seal(s.Runs.Keys, response.String()); err != nil {
			return err
		}
		return s.DB.Write(ctx, func(tx *store.Tx) error { return tx.AddIdempotencyRecord(ctx, record, keyLifetime) })
	}
	if target.atomic {
		err := s.DB.Atomically(r.Context(), func(ctx context.Context) error {
			if err := target.handle(response, r.WithContext(ctx)); err != nil {
				return err
			}
			return remember(ctx)
		})
		return response.String(), err
	}
	if err := target.handle(response, r); err != nil {
		return "", err
	}
	// The work is done, and is safe to repeat, so it is reported even if the record cannot be kept.
	if err := remember(r.Context()); err != nil && !errors.Is(err, store.ErrKeyTaken) {
		slog.Warn("the answer to a request could not be recorded", "route", r.Pattern, "error", err)
	}
	return response.String(), nil
}

// bufferedResponse holds back a successful JSON answer, which is all that a POST route's handler writes.
type bufferedResponse struct {
	bytes.Buffer
	header http.Header
}

func (b *bufferedResponse) Header() http.Header { return b.header }
func (b *bufferedResponse) WriteHeader(int)     {}

func writeJSON(w http.ResponseWriter, encoded string) error {
	w.Header().Set("Content-Type", "application/json")
	_, err := io.WriteString(w, encoded)
	return err
}
