package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/platform/retry"
)

// resendLimit is for how long a request is sent again after its response was lost. It is long enough for the server to restart.
const resendLimit = 20 * time.Second

// Post sends a JSON body with a new idempotency key, and decodes the response. If the response is lost, Post sends the same request
// again. The key makes sure that the server carries it out at most once.
func Post[Out, In any](ctx context.Context, c *Client, route string, in In) (Out, error) {
	var none Out
	body, err := json.Marshal(in)
	if err != nil {
		return none, fmt.Errorf("encode the request: %w", err)
	}
	post := request{method: http.MethodPost, route: route, body: body, idempotencyKey: uuid.NewString()}
	out, err := call[Out](ctx, c, post)
	if errors.Is(err, ErrFrozen) {
		return none, outcomeUnknown(err)
	}
	if !responseLost(err) || ctx.Err() != nil {
		return out, err
	}

	c.notify("The server's answer was lost. Asking again, which does nothing twice…")
	select {
	case <-time.After(retryInterval):
	case <-ctx.Done():
		return none, outcomeUnknown(ctx.Err())
	}
	policy := retry.Policy{Delay: retryInterval, MaxElapsed: resendLimit, Retryable: func(err error) bool { return !IsMistake(err) }}
	out, err = retry.Value(ctx, policy, func() (Out, error) { return call[Out](ctx, c, post) })
	if err != nil && !IsMistake(err) {
		return none, outcomeUnknown(err)
	}
	return out, err
}

func outcomeUnknown(err error) error {
	return fmt.Errorf("%w. The request may have been carried out all the same: look before you send it again", err)
}

// lostResponseError wraps a failure that came after the request was sent and before the whole response had arrived.
type lostResponseError struct{ error }

func (e lostResponseError) Unwrap() error { return e.error }

// responseLost reports whether a request that failed may have been carried out all the same.
func responseLost(err error) bool {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		// These statuses come from a proxy, or from a server that is stopping. Neither says whether the request took effect.
		return slices.Contains([]int{http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, refusal.Status)
	}
	_, lost := errors.AsType[lostResponseError](err)
	return lost
}
