package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/dispatch/dispatch/internal/core/run"
)

// maxResends is how often one request is sent again after a rate limit.
const maxResends = 3

// exchange is one request of the agent. Each time that it is sent is a call of its own.
type exchange struct {
	*Gateway
	// provider is the gateway's, with the key that this request was last sent with.
	provider *provider
	// api is nil for a request that is not billed.
	api   *api
	model run.Model
	body  []byte
}

// send returns the response for the agent. An error drops the agent's connection.
func (x *exchange) send(ctx context.Context, out *http.Request) (*http.Response, error) {
	if x.api == nil {
		return x.sendFree(ctx, out)
	}
	for resends := 0; ; resends++ {
		if err := x.config.Ledger.Admit(ctx); err != nil || ctx.Err() != nil {
			return x.notAdmitted(ctx, err)
		}
		c := newCall(ctx, x)
		// The call is booked before it is sent, so that no crash leaves it unbilled.
		if err := c.progress(true); err != nil {
			return nil, err
		}
		response, sent, err := x.roundTrip(ctx, out)
		switch {
		case err != nil && ctx.Err() != nil && sent:
			// The provider bills a prompt that it has read, whoever waits for the reply.
			return nil, errors.Join(ctx.Err(), c.finish(nil))
		case err != nil && ctx.Err() != nil:
			return nil, errors.Join(ctx.Err(), c.fail(nil))
		case err != nil:
			failure := x.unreachable(err)
			return x.badGateway(failure), c.fail(failure)
		case response.StatusCode/100 == 2:
			return c.relay(ctx, response)
		}
		answer, failure, reset := x.rejected(response)
		if resends == maxResends && !reset.IsZero() {
			if response.StatusCode == http.StatusTooManyRequests {
				failure.RetryAt = reset
			}
			answer.Header.Set(shouldRetry, "false")
		}
		if err := c.fail(failure); err != nil || reset.IsZero() {
			return answer, err
		}
		if err := x.config.Ledger.Limited(context.WithoutCancel(ctx), reset); err != nil || resends == maxResends {
			return answer, err
		}
	}
}

func (x *exchange) sendFree(ctx context.Context, out *http.Request) (*http.Response, error) {
	response, _, err := x.roundTrip(ctx, out)
	if err != nil {
		return x.badGateway(x.unreachable(err)), nil
	}
	if response.StatusCode/100 != 2 {
		answer, _, _ := x.rejected(response)
		return answer, nil
	}
	body, err := readBody(response, maxBodyBytes)
	if err != nil {
		return x.badGateway(x.brokenOff(err)), nil
	}
	return x.passOn(response, x.provider.secrets.fromReply(body)), nil
}

// roundTrip sends the request once, follows no redirect, and reports whether all of it left.
func (x *exchange) roundTrip(ctx context.Context, out *http.Request) (response *http.Response, sent bool, err error) {
	var wrote atomic.Bool
	out = out.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) { wrote.Store(info.Err == nil) },
	}))
	if x.provider, err = x.provider.renewed(ctx); err != nil {
		return nil, false, err
	}
	x.provider.authorize(out)
	out.Body, out.ContentLength = nil, int64(len(x.body))
	if len(x.body) > 0 {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(x.body)), nil }
		out.Body = io.NopCloser(bytes.NewReader(x.body))
	}
	response, err = x.provider.transport.RoundTrip(out)
	return response, wrote.Load(), err
}

func readBody(response *http.Response, limit int64) ([]byte, error) {
	defer response.Body.Close()
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
}

func isEventStream(response *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream")
}
