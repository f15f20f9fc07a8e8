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
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/egress"
)

const (
	// shouldRetry is the header by which the providers' SDKs decide.
	shouldRetry   = "X-Should-Retry"
	maxErrorBytes = 1 << 20
)

// notAdmitted tells the agent why the ledger refuses its request.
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
		return run.Failf(run.Unknown, "%s is a private address, which a member's %s may not name: unset it, or use a public one", p.address(), p.baseSetting)
	}
	failure := run.Failf(run.TransientUpstream, "cannot reach %s (%s): check the network, HTTPS_PROXY and %s",
		p.address(), p.secrets.fromText(err.Error()), p.baseSetting)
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
