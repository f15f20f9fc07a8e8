package gateway

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// providerFailure turns a provider's error, which has been redacted, into a failure whose message names the cause and a remedy.
func (x *exchange) providerFailure(classified providererr.Error) *run.Failure {
	cause, remedy := x.causeAndRemedy(classified)
	statusText := strconv.Itoa(classified.Status)
	detail := cmp.Or(classified.Message, "HTTP "+statusText)
	code := cmp.Or(classified.Code, statusText)
	if classified.Kind == providererr.Unauthenticated {
		code = run.CodeKeyRejected // Each provider has its own code for this, and pipelines need one.
	}
	return &run.Failure{
		Family:  classified.Kind.Family(),
		Code:    code,
		Message: fmt.Sprintf("%s %s (%s): %s", x.target.endpoint.Address(), cause, detail, remedy),
	}
}

// causeAndRemedy describes a kind of error to the user, in terms of the settings of this run.
func (x *exchange) causeAndRemedy(classified providererr.Error) (cause, remedy string) {
	p := x.target.endpoint
	keySetting, baseSetting := p.Settings()
	if strings.Contains(strings.ToLower(classified.Message), "anthropic-workspace-id") {
		return "needs to know the key's workspace", fmt.Sprintf("set %s beside the key, or give --anthropic-workspace to `dispatch credentials set`",
			credential.WorkspaceVariable)
	}
	switch classified.Kind {
	case providererr.Unauthenticated:
		if p.Ambient {
			return "rejected the server's sign-in", "sign the server's user in to the cloud again"
		}
		if p.UsesOAuth() {
			return "rejected the token", "sign in again, and set " + keySetting + " to the new one"
		}
		return "rejected the key", "set " + keySetting + " to a valid key"
	case providererr.NoCredit:
		return "says that the account has no credit", "add credit or raise its spending limit, then retry"
	case providererr.Forbidden:
		if p.Ambient {
			return "denied access", fmt.Sprintf("check that the server's identity in the cloud may use %s", x.model.Name())
		}
		return "denied access", fmt.Sprintf("check that the key in %s may use %s", keySetting, x.model.Name())
	case providererr.NotFound:
		return fmt.Sprintf("does not know the model %q", x.model.Name()),
			fmt.Sprintf("check the name given to --model, and that %s, if set, is written like %s", baseSetting, p.UsualBaseURL())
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
	p := x.target.endpoint
	_, baseSetting := p.Settings()
	// A sign-in explains its own failures.
	if failure, ok := errors.AsType[*run.Failure](err); ok {
		clean := *failure
		clean.Message = x.redactor.redactString(failure.Message)
		return &clean
	}
	if errors.Is(err, egress.ErrPrivate) {
		return run.Failf(run.Unknown, "%s is a private address, which a member's %s may not name: unset it, or use a public one", p.Address(), baseSetting)
	}
	failure := run.Failf(run.TransientUpstream, "cannot reach %s (%s): check the network, HTTPS_PROXY and %s",
		p.Address(), x.redactor.redactString(err.Error()), baseSetting)
	failure.Code = "unreachable"
	// A certificate that is not trusted now will not be trusted on a later try either.
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		failure.Family = run.Unknown
	}
	return failure
}

// truncatedFailure describes a reply that ended before it was complete.
func (x *exchange) truncatedFailure(cause error) *run.Failure {
	p := x.target.endpoint
	return &run.Failure{
		Family: run.TransientUpstream, Code: "broken_stream",
		Message: fmt.Sprintf("the reply from %s broke off (%s): retry", p.Address(), x.redactor.redactString(cause.Error())),
	}
}

// wrongURLFailure describes a response that no model API would give, which suggests a wrong base URL.
func (x *exchange) wrongURLFailure(code, answer string) *run.Failure {
	p := x.target.endpoint
	_, baseSetting := p.Settings()
	return &run.Failure{
		Family: run.Unknown, Code: code,
		Message: fmt.Sprintf("%s answered with %s: set %s to the API's own address, written like %s", p.Address(), answer, baseSetting, p.UsualBaseURL()),
	}
}
