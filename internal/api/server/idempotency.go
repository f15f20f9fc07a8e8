package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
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

// keyLifetime is how long the response to a request is kept under its idempotency key.
const keyLifetime = 24 * time.Hour

var (
	validKey     = regexp.MustCompile(`^[ -~]{1,255}$`)
	errKeyReused = errors.New("this " + api.IdempotencyHeader + " was used for another request: send a new key with each new request")
)

// creates is the option for a POST route whose effect must not happen twice. If the request has an idempotency key, the handler's
// writes and the key commit in one transaction, so the handler must follow the rules of store.Atomically.
// A POST route without this option must be safe to repeat.
func creates(r *route) { r.atomic = true }

// serveOnce runs the handler, unless the request has an idempotency key that was seen before. Then it sends the recorded response
// and does nothing else. Only successes are recorded, so a request that was refused may be sent again under the same key.
// If serveOnce returns an error, the caller sends that as the response.
func (s *server) serveOnce(w http.ResponseWriter, r *http.Request, user actor, target route, handler http.HandlerFunc) error {
	keys := r.Header.Values(api.IdempotencyHeader)
	if len(keys) == 0 || r.Method != http.MethodPost {
		handler(w, r)
		return nil
	}
	if len(keys) > 1 || !validKey.MatchString(keys[0]) {
		return run.Invalidf("send one %s of 1 to 255 printable ASCII characters, such as a UUID", api.IdempotencyHeader)
	}
	fingerprint, err := fingerprintOf(r)
	if err != nil {
		return err
	}
	record := store.IdempotencyRecord{UserID: user.ID, Key: keys[0], Fingerprint: fingerprint}
	err = s.replay(r.Context(), w, record)
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}

	body, failure := s.handleAndRecord(r, target, handler, record)
	if failure == nil {
		writeJSON(w, body)
		return nil
	}
	// A copy of the request may have run at the same time and committed first. This one then failed because the effect or the key
	// already existed, and the right response is the one that the copy recorded.
	err = s.replay(r.Context(), w, record)
	if err == nil || errors.Is(err, errKeyReused) {
		return err
	}
	return failure
}

// fingerprintOf hashes a request's path, query and body. It replaces the body with a copy, which the handler can still read.
func fingerprintOf(r *http.Request) (string, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
	if err != nil {
		return "", run.Invalidf("the request's body cannot be read: %v", err)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	sum := sha256.Sum256(fmt.Appendf(nil, "%s?%s\n%s", r.URL.EscapedPath(), r.URL.Query().Encode(), body))
	return hex.EncodeToString(sum[:]), nil
}

// replay sends the response that is recorded under a request's key. It returns store.ErrNotFound if there is none.
func (s *server) replay(ctx context.Context, w http.ResponseWriter, request store.IdempotencyRecord) error {
	recorded, err := s.DB.IdempotencyRecord(ctx, request.UserID, request.Key)
	if err != nil {
		return fmt.Errorf("look up the idempotency key: %w", err)
	}
	if recorded.Fingerprint != request.Fingerprint {
		return errKeyReused
	}
	body, err := keyring.Open[string](s.Keys, recorded.Sealed)
	if err != nil {
		return fmt.Errorf("decrypt the recorded response: %w", err)
	}
	w.Header().Set(api.ReplayedHeader, "true")
	writeJSON(w, body)
	return nil
}

// handleAndRecord runs the handler, stores its response under the record's key, and returns the response's body.
func (s *server) handleAndRecord(r *http.Request, target route, handler http.HandlerFunc, record store.IdempotencyRecord) (body string, err error) {
	if target.atomic {
		err = s.DB.Atomically(r.Context(), func(ctx context.Context) error {
			body, err = bufferResponse(handler, r.WithContext(ctx))
			if err != nil {
				return err
			}
			return s.recordResponse(ctx, record, body)
		})
		return body, err
	}
	body, err = bufferResponse(handler, r)
	if err != nil {
		return "", err
	}
	// The work is done and is safe to repeat, so the client is told of the success even if it cannot be recorded.
	err = s.recordResponse(r.Context(), record, body)
	if err != nil && !errors.Is(err, store.ErrKeyTaken) {
		slog.Warn("the answer to a request could not be recorded", "route", r.Pattern, "error", err)
	}
	return body, nil
}

// recordResponse stores the body encrypted, because it may hold a new member's token or a webhook's secret.
func (s *server) recordResponse(ctx context.Context, record store.IdempotencyRecord, body string) error {
	sealed, err := keyring.Seal(s.Keys, body)
	if err != nil {
		return fmt.Errorf("encrypt the response: %w", err)
	}
	record.Sealed = sealed
	return s.DB.Write(ctx, func(tx *store.Tx) error { return tx.AddIdempotencyRecord(ctx, record, keyLifetime) })
}

// bufferResponse runs a handler without sending anything. It returns the body of a success, or else the error that the handler wrote.
func bufferResponse(handler http.HandlerFunc, r *http.Request) (string, error) {
	response := &bufferedResponse{header: http.Header{}}
	handler(response, r)
	if response.status == http.StatusOK {
		return response.String(), nil
	}
	failure := &statusError{status: response.status}
	if err := json.Unmarshal(response.Bytes(), failure); err != nil {
		return "", fmt.Errorf("read a handler's error: %w", err)
	}
	return "", failure
}

// bufferedResponse is an http.ResponseWriter that keeps the response in memory. Every POST route responds with JSON.
type bufferedResponse struct {
	bytes.Buffer
	header http.Header
	status int
}

func (b *bufferedResponse) Header() http.Header    { return b.header }
func (b *bufferedResponse) WriteHeader(status int) { b.status = status }

func writeJSON(w http.ResponseWriter, encoded string) {
	w.Header().Set("Content-Type", jsonMedia)
	_, _ = io.WriteString(w, encoded) // it fails only if the client has gone
}
