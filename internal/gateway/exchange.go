package gateway

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/dispatch/dispatch/internal/core/run"
)

// maxResends is how many times the gateway sends a request again after waiting out a rate limit or an overload.
const maxResends = 3

// exchange is one model request from the agent, and the response to it. The request may be
// sent to the provider several times, and each time is a separate call in the ledger.
type exchange struct {
	*Gateway
	// provider is the gateway's provider, holding the key with which this request was last sent.
	provider *provider
	// format is the API's wire format. It is nil for a request that is not billed.
	format *wireFormat
	model  run.Model
	// body is kept in memory so that the request can be sent again.
	body []byte
}

// send forwards the request and returns the response for the agent. An error drops the agent's
// connection. When the provider names a time to try again, send reports it to the ledger, whose
// next Admit waits until then, and sends the request again.
func (x *exchange) send(ctx context.Context, request *http.Request) (*http.Response, error) {
	if x.format == nil {
		return x.sendUnbilled(ctx, request), nil
	}
	for resends := 0; ; resends++ {
		err := x.config.Ledger.Admit(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			return x.notAdmitted(err)
		}

		// The call is recorded before it is sent, so that a crash cannot leave it unbilled.
		call := newCall(ctx, x)
		if err := call.recordProgress(true); err != nil {
			return nil, err
		}
		response, sent, err := x.roundTrip(ctx, request)
		if err != nil {
			return call.noResponse(ctx, sent, err)
		}
		if succeeded(response) {
			return call.relay(ctx, response)
		}

		rejected := x.readRejection(response)
		canWait := !rejected.resetAt.IsZero()
		lastTry := resends == maxResends
		if canWait && lastTry {
			// The gateway gives up, and the agent should too. After a rate limit, the
			// failure carries the reset time, so that the run can be retried then.
			forbidRetry(rejected.response.Header)
			if response.StatusCode == http.StatusTooManyRequests {
				rejected.failure.RetryAt = rejected.resetAt
			}
		}
		if err := call.recordUnbilled(rejected.failure); err != nil {
			return nil, err
		}
		if !canWait {
			return rejected.response, nil
		}
		if err := x.config.Ledger.Limited(context.WithoutCancel(ctx), rejected.resetAt); err != nil {
			return nil, fmt.Errorf("record a rate limit: %w", err)
		}
		if lastTry {
			return rejected.response, nil
		}
	}
}

// sendUnbilled forwards a request that costs nothing, such as a token count. The ledger is not involved.
func (x *exchange) sendUnbilled(ctx context.Context, request *http.Request) *http.Response {
	response, _, err := x.roundTrip(ctx, request)
	if err != nil {
		return x.badGateway(x.connectionFailure(err))
	}
	if !succeeded(response) {
		return x.readRejection(response).response
	}
	body, err := readBody(response, maxBodyBytes)
	if err != nil {
		return x.badGateway(x.truncatedFailure(err))
	}
	return x.copyResponse(response, x.provider.redactor.redactReply(body))
}

// roundTrip sends the request once, with the current key, and follows no redirect.
// Even when it fails, it reports whether the whole request was written to the provider.
func (x *exchange) roundTrip(ctx context.Context, request *http.Request) (response *http.Response, sent bool, err error) {
	var written atomic.Bool
	trace := &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) { written.Store(info.Err == nil) },
	}
	request = request.Clone(httptrace.WithClientTrace(ctx, trace))

	renewed, err := x.provider.withCurrentKey(ctx)
	if err != nil {
		return nil, false, err
	}
	x.provider = renewed
	x.provider.authorize(request)

	request.Body = nil
	request.ContentLength = int64(len(x.body))
	if len(x.body) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(x.body)), nil }
		request.Body = io.NopCloser(bytes.NewReader(x.body))
	}
	response, err = x.provider.transport.RoundTrip(request)
	return response, written.Load(), err
}

func succeeded(response *http.Response) bool {
	return response.StatusCode >= 200 && response.StatusCode < 300
}

// readBody reads and closes a response's body. It fails if the body is longer than limit.
func readBody(response *http.Response, limit int64) ([]byte, error) {
	defer response.Body.Close()
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
}

func isEventStream(response *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream")
}
