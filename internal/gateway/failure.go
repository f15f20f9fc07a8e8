package gateway

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"

	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// providerFailure turns a provider's error into a failure whose message names the cause and a remedy.
// The body must already be redacted. The status is zero for an error inside a successful response.
func (x *exchange) providerFailure(status int, body []byte) *run.Failure {
	classified := providererr.Classify(status, body)
	cause, remedy := x.causeAndRemedy(classified.Kind)
	statusText := strconv.Itoa(classified.Status)
	detail := cmp.Or(classified.Message, "HTTP "+statusText)
	return &run.Failure{
		Family:  classified.Kind.Family(),
		Code:    cmp.Or(classified.Code, statusText),
		Message: fmt.Sprintf("%s %s (%s): %s", x.provider.address(), cause, detail, remedy),
	}
}

// causeAndRemedy describes a kind of error to the user, in terms of the settings of this run.
func (x *exchange) causeAndRemedy(kind providererr.Kind) (cause, remedy string) {
	p := x.provider
	switch kind {
	case providererr.Unauthenticated:
		if p.oauth() {
			return "rejected the token", "sign in again, and set " + p.keySetting + " to the new one"
		}
		return "rejected the key", "set " + p.keySetting + " to a valid key"
	case providererr.NoCredit:
		return "says that the account has no credit", "add credit or raise its spending limit, then retry"
	case providererr.Forbidden:
		return "denied access", fmt.Sprintf("check that the key in %s may use %s", p.keySetting, x.model.Name())
	case providererr.NotFound:
		return fmt.Sprintf("does not know the model %q", x.model.Name()),
			fmt.Sprintf("check the name given to --model, and that %s, if set, is written like %s", p.baseSetting, p.baseURL)
	case providererr.TooLarge:
		return "will not take a request of this size from this account",
			"raise the account's limits, or choose another model or a smaller context size"
	case providererr.RateLimited:
		return "is limiting the rate of requests", "retry later, or run fewer agents at once"
	case providererr.Unavailable:
		return "failed or is overloaded", "retry later"
	default:
		return "refused the request", "check the model and its settings"
	}
}

// connectionFailure describes a request that got no response at all.
func (x *exchange) connectionFailure(err error) *run.Failure {
	p := x.provider
	// Upstream.Renew explains its own failures.
	if failure, ok := errors.AsType[*run.Failure](err); ok {
		return failure
	}
	if errors.Is(err, egress.ErrPrivate) {
		return run.Failf(run.Unknown, "%s is a private address, which a member's %s may not name: unset it, or use a public one", p.address(), p.baseSetting)
	}
	failure := run.Failf(run.TransientUpstream, "cannot reach %s (%s): check the network, HTTPS_PROXY and %s",
		p.address(), p.redactor.redactString(err.Error()), p.baseSetting)
	failure.Code = "unreachable"
	// A certificate that is not trusted now will not be trusted on a later try either.
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		failure.Family = run.Unknown
	}
	return failure
}

// truncatedFailure describes a reply that ended before it was complete.
func (x *exchange) truncatedFailure(cause error) *run.Failure {
	p := x.provider
	return &run.Failure{
		Family: run.TransientUpstream, Code: "broken_stream",
		Message: fmt.Sprintf("the reply from %s broke off (%s): retry", p.address(), p.redactor.redactString(cause.Error())),
	}
}

// wrongURLFailure describes a response that no model API would give, which suggests a wrong base URL.
func (x *exchange) wrongURLFailure(code, answer string) *run.Failure {
	p := x.provider
	return &run.Failure{
		Family: run.Unknown, Code: code,
		Message: fmt.Sprintf("%s answered with %s: set %s to the API's own address, written like %s", p.address(), answer, p.baseSetting, p.baseURL),
	}
}
