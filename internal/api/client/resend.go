package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/platform/retry"
)

// resendLimit is how long a request whose answer was lost is sent again. It covers a restart of the server.
const resendLimit = 20 * time.Second

// Post sends a body to a route, under a new idempotency key. If the answer is lost, it sends the same again, which the server
// carries out at most once.
func Post[Out, In any](ctx context.Context, c *Client, route string, in In) (Out, error) {
	var none Out
	body, err := json.Marshal(in)
	if err != nil {
		return none, err
	}
	post := request{method: http.MethodPost, route: route, body: body, idempotencyKey: uuid.NewString()}
	out, err := call[Out](ctx, c, post)
	if errors.Is(err, ErrFrozen) {
		return none, outcomeUnknown(err)
	}
	if !answerLost(err) || ctx.Err() != nil {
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

// brokenExchange marks an error that came after the request was sent, and before the whole answer.
type brokenExchange struct{ error }

func (b brokenExchange) Unwrap() error { return b.error }

// answerLost reports whether a request that failed may have reached the server.
func answerLost(err error) bool {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		// These come from a proxy, or from a server that is stopping.
		return refusal.Status == http.StatusBadGateway || refusal.Status == http.StatusServiceUnavailable || refusal.Status == http.StatusGatewayTimeout
	}
	_, broken := errors.AsType[brokenExchange](err)
	return broken
}
