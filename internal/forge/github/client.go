package github

import (
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/golang-jwt/jwt/v4"
	gogithub "github.com/google/go-github/v88/github"
)

const (
	requestTimeout = 30 * time.Second
	maxRedirects   = 10
)

// tokenClient returns an API client that signs in with an installation token or a personal access token.
func (b *Broker) tokenClient(token string) (*gogithub.Client, error) {
	return b.newClient(gogithub.WithAuthToken(token))
}

// appClient returns an API client that signs in as the App itself, which can only look up installations and mint tokens.
// It is not ghinstallation's installation transport, which renews tokens unseen: each of ours is recorded and revoked.
func (b *Broker) appClient() (*gogithub.Client, error) {
	signer := appSigner{appID: b.appID, key: b.key}
	const unusedAppID = 0 // The signer names the App.
	transport, err := ghinstallation.NewAppsTransportWithOptions(http.DefaultTransport, unusedAppID, ghinstallation.WithSigner(signer))
	if err != nil {
		return nil, fmt.Errorf("sign in as the GitHub App: %w", err)
	}
	return b.newClient(gogithub.WithTransport(transport))
}

func (b *Broker) newClient(authentication gogithub.ClientOptionsFunc) (*gogithub.Client, error) {
	client, err := gogithub.NewClient(
		gogithub.WithHTTPClient(&http.Client{Timeout: requestTimeout, CheckRedirect: stayOnServer}),
		gogithub.WithURLs(new(b.api+"/"), nil),
		gogithub.WithUserAgent("dispatch"),
		gogithub.WithDisableRateLimitCheck(),
		authentication,
	)
	if err != nil {
		return nil, fmt.Errorf("make a GitHub client: %w", err)
	}
	return client, nil
}

// stayOnServer follows a redirect, such as that of a renamed repo, only on the same host and never down to plain HTTP.
// The clients add their token to every request, so any other redirect could hand it to a stranger.
func stayOnServer(next *http.Request, previous []*http.Request) error {
	first := previous[0].URL
	downgraded := first.Scheme == "https" && next.URL.Scheme != "https"
	if next.URL.Host != first.Host || downgraded {
		return http.ErrUseLastResponse
	}
	if len(previous) >= maxRedirects {
		return errors.New("too many redirects")
	}
	return nil
}

// appSigner signs the JSON web token with which the App proves who it is. It replaces ghinstallation's claims,
// which take only a numeric App id, not a client id, and leave little room for a clock that is off.
type appSigner struct {
	appID string
	key   *rsa.PrivateKey
}

// Sign implements ghinstallation.Signer.
func (s appSigner) Sign(jwt.Claims) (string, error) {
	// GitHub allows a lifetime of ten minutes. These times work with a clock that is a minute fast or five minutes slow.
	now := time.Now()
	return ghinstallation.NewRSASigner(jwt.SigningMethodRS256, s.key).Sign(jwt.RegisteredClaims{
		Issuer:    s.appID,
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	})
}
