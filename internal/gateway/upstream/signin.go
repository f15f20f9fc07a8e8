package upstream

import (
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/oauth2"

	"github.com/dispatch/dispatch/internal/core/run"
)

// signInTimeout limits one request for a token.
const signInTimeout = 20 * time.Second

// SignIns holds the clouds' chains of credentials, which keep and renew their tokens. A chain is only set up,
// and so only looks for credentials, when a request for its cloud is sent. The zero value is ready to use.
type SignIns struct {
	aws           expiring[aws.CredentialsProvider]
	google, azure expiring[oauth2.TokenSource]
}

// signInFailure describes a sign-in that failed. It is transient only if the token's server was at fault.
func signInFailure(cloud string, err error, remedy string) *run.Failure {
	family := run.Unknown
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.Response.StatusCode >= http.StatusInternalServerError {
		family = run.TransientUpstream
	}
	// A chain that finds nothing ends by trying a metadata address, so for AWS a network error usually means just that.
	if _, unreachable := errors.AsType[net.Error](err); unreachable && cloud != "AWS" {
		family = run.TransientUpstream
	}
	failure := run.Failf(family, "the server cannot sign in to %s (%s): %s", cloud, run.Headline(err.Error(), 300), remedy)
	failure.Code = "sign_in_failed"
	return failure
}
