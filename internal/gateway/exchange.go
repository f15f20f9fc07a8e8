package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/egress"
	"github.com/dispatch/dispatch/internal/run"
)

const (
	// maxResends is how often one request is sent again after a rate limit.
	maxResends    = 3
	maxErrorBytes = 1 << 20
	// shouldRetry is the header by which the providers' SDKs decide.
	shouldRetry = "X-Should-Retry"
)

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

func (x *exchange) notAdmitted(ctx context.Context, err error) (*http.Response, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	failure, refused := errors.AsType[*run.Failure](err)
	if !refused {
		return nil, err
	}
	status := http.StatusBadRequest
	switch {
	case failure.Family == run.BudgetExceeded:
		status = http.StatusPaymentRequired
	case !failure.RetryAt.IsZero():
		status = http.StatusTooManyRequests
	}
	answer := x.ownError(status, failure)
	answer.Header.Set(shouldRetry, "false")
	if status == http.StatusTooManyRequests {
		answer.Header.Set("Retry-After", fmt.Sprintf("%.0f", max(0, math.Ceil(time.Until(failure.RetryAt).Seconds()))))
	}
	return answer, nil
}

// rejected reads a response that is no success. reset is zero unless waiting until then would help.
func (x *exchange) rejected(response *http.Response) (answer *http.Response, failure *run.Failure, reset time.Time) {
	body, err := readBody(response, maxErrorBytes)
	if err != nil {
		// A part of the body could end in a part of the key, and the status says enough.
		body = errorBody(x.provider.Provider, response.StatusCode, "", http.StatusText(response.StatusCode))
	}
	if response.StatusCode < http.StatusBadRequest {
		failure = x.misaddressed("redirect", fmt.Sprintf("a redirect (HTTP %d), which is never followed", response.StatusCode))
		return x.badGateway(failure), failure, reset
	}
	clean := x.provider.secrets.fromError(body)
	answer, failure = x.passOn(response, clean), x.explain(response.StatusCode, clean)
	if failure.Family != run.TransientUpstream {
		answer.Header.Set(shouldRetry, "false")
		return answer, failure, reset
	}
	return answer, failure, resetTime(response.StatusCode, response.Header, body, time.Now())
}

func (x *exchange) unreachable(err error) *run.Failure {
	p := x.provider
	if failure, ok := errors.AsType[*run.Failure](err); ok {
		return failure
	}
	if errors.Is(err, egress.ErrPrivate) {
		return run.Failf(run.Unknown, "%s is a private address, which a member's %s may not name: unset it, or use a public one", p.address(), p.baseVariable)
	}
	failure := run.Failf(run.TransientUpstream, "cannot reach %s (%s): check the network, HTTPS_PROXY and %s",
		p.address(), p.secrets.fromText(err.Error()), p.baseVariable)
	failure.Code = "unreachable"
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		failure.Family = run.Unknown
	}
	return failure
}

func (x *exchange) badGateway(failure *run.Failure) *http.Response {
	answer := x.ownError(http.StatusBadGateway, failure)
	if failure.Family != run.TransientUpstream {
		answer.Header.Set(shouldRetry, "false")
	}
	return answer
}

func (x *exchange) ownError(status int, failure *run.Failure) *http.Response {
	response := &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}}
	return x.passOn(response, errorBody(x.provider.Provider, status, failure.Code, failure.Message))
}

// passOn builds a fresh response, so that nothing of the provider's passes uncleaned.
func (x *exchange) passOn(response *http.Response, body []byte) *http.Response {
	return &http.Response{
		StatusCode: response.StatusCode, Header: x.provider.secrets.fromHeader(response.Header),
		Body: io.NopCloser(bytes.NewReader(body)),
	}
}

func readBody(response *http.Response, limit int64) ([]byte, error) {
	defer response.Body.Close()
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
}

func isEventStream(response *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream")
}
