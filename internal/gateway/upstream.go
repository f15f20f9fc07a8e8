package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/egress"
)

// Upstream is where a run's model calls go.
type Upstream struct {
	// Credential holds the key and the base URL. The URL is in the form that users know: Anthropic's without /v1,
	// and OpenAI's with it. An empty URL means the provider's own API. The key may be empty for a local server.
	credential.Credential
	// Renew, if set, is called each time that a request is sent, and returns the key to use in place of Key.
	Renew func(context.Context) (string, error)
	// PublicOnly refuses a base URL that leads to a loopback, private or link-local address.
	PublicOnly bool
}

// oauthBeta is the Anthropic-Beta value without which Anthropic rejects an OAuth token.
const oauthBeta = "oauth-2025-04-20"

// vendor holds what differs between the providers' APIs.
type vendor struct {
	// baseURL is the address of the provider's own API.
	baseURL string
	// keyHeader is the header that carries an API key. If it is empty, the key is a bearer token.
	keyHeader string
	// mount is the path on the gateway that the agent uses as its base URL.
	mount  string
	routes []route
}

var vendors = map[run.Provider]vendor{
	run.Anthropic: {baseURL: "https://api.anthropic.com", keyHeader: "X-Api-Key", mount: "/anthropic", routes: anthropicRoutes},
	run.OpenAI:    {baseURL: "https://api.openai.com/v1", mount: "/openai/v1", routes: openAIRoutes},
	run.Gemini:    {baseURL: "https://generativelanguage.googleapis.com", keyHeader: "X-Goog-Api-Key", mount: "/gemini", routes: geminiRoutes},
}

// Only these headers and query parameters pass from the agent to the provider. Others could carry
// the run's token, select another account or method, or ask for a reply that cannot be metered.
var (
	passedHeader = regexp.MustCompile(`(?i)^(accept|content-type|user-agent|anthropic-(version|beta|dangerous-direct-browser-access)|` +
		`openai-beta|x-stainless-.*|x-app|x-claude-code-.*|x-goog-api-client|http-referer|x-title|originator|session[-_]id)$`)
	passedQuery = []string{"beta", "alt", "limit", "after_id", "before_id", "pageSize", "pageToken", "client_version"}
)

// provider is an Upstream that has been validated and is ready to take requests.
type provider struct {
	Upstream
	vendor
	// base is the base URL in use: the credential's, or else the vendor's.
	base *url.URL
	// keySetting and baseSetting name where the key and the base URL were configured, for error messages.
	keySetting, baseSetting string
	// secrets holds the key and any credentials in the base URL. The redactor removes them from responses.
	secrets   []string
	redactor  redactor
	transport *http.Transport
}

func newProvider(upstream Upstream) (*provider, error) {
	vendor, known := vendors[upstream.Provider]
	if !known {
		return nil, run.Invalidf("unknown provider %q: use anthropic, openai or gemini", upstream.Provider)
	}
	upstream.Key = strings.TrimSpace(upstream.Key)
	upstream.BaseURL = strings.TrimSpace(upstream.BaseURL)
	if err := upstream.Check(); err != nil {
		return nil, err
	}
	base, err := url.Parse(cmp.Or(upstream.BaseURL, vendor.baseURL))
	if err != nil {
		return nil, fmt.Errorf("parse the provider's base URL: %w", err)
	}

	transport := http.DefaultTransport.(*http.Transport).Clone()
	if upstream.PublicOnly {
		// A proxy would resolve the name itself, and so bypass the guard's check of the address.
		transport.Proxy = nil
		transport.DialContext = egress.Guard{}.DialContext
	}
	keySetting, baseSetting := upstream.Settings()
	secrets := append(secretsInURL(base), upstream.Key)
	return &provider{
		Upstream:    upstream,
		vendor:      vendor,
		base:        base,
		keySetting:  keySetting,
		baseSetting: baseSetting,
		secrets:     secrets,
		redactor:    newRedactor(secrets),
		transport:   transport,
	}, nil
}

// secretsInURL returns the parts of a base URL that may be credentials: the user, the password and the query values.
func secretsInURL(base *url.URL) []string {
	var secrets []string
	if base.User != nil {
		password, _ := base.User.Password()
		encoded := strings.TrimPrefix(egress.BasicAuth(base.User), "Basic ")
		secrets = append(secrets, base.User.Username(), password, encoded)
	}
	for _, values := range base.Query() {
		secrets = append(secrets, values...)
	}
	return secrets
}

// withCurrentKey returns a copy of the provider with the key that Renew gives now, or the provider itself if its key is fixed.
func (p *provider) withCurrentKey(ctx context.Context) (*provider, error) {
	if p.Renew == nil {
		return p, nil
	}
	key, err := p.Renew(ctx)
	if err != nil {
		return nil, err // The user is shown this error as it is.
	}
	renewed := *p
	renewed.Key = key
	renewed.redactor = newRedactor(append(slices.Clone(p.secrets), key))
	return &renewed, nil
}

// oauth reports whether the key is an OAuth access token rather than an API key.
func (p *provider) oauth() bool { return p.Subscription || p.Refresh != nil }

// address returns the base URL without any credentials, for use in messages.
func (p *provider) address() string {
	return p.base.Scheme + "://" + p.base.Host + p.base.EscapedPath()
}

// rewrite points the agent's request at the provider, and drops the headers and query parameters that may not pass.
// Accept-Encoding is dropped too, so the transport asks for gzip only and decompresses the reply for metering.
func (p *provider) rewrite(out *http.Request, path string) {
	query := p.base.Query()
	for name, values := range out.URL.Query() {
		if slices.Contains(passedQuery, name) {
			query[name] = values
		}
	}
	out.URL = &url.URL{Scheme: p.base.Scheme, Host: p.base.Host, Path: strings.TrimRight(p.base.Path, "/") + path, RawQuery: query.Encode()}
	out.Host = ""
	out.TransferEncoding = nil
	out.Trailer = nil
	for name := range out.Header {
		if !passedHeader.MatchString(name) {
			delete(out.Header, name)
		}
	}
}

// authorize adds the real credentials to a request.
func (p *provider) authorize(out *http.Request) {
	if p.base.User != nil {
		out.Header.Set("Authorization", egress.BasicAuth(p.base.User))
	}
	switch {
	case p.Key == "":
		// A local server needs no key.
	case p.oauth() || p.Bearer || p.keyHeader == "":
		out.Header.Set("Authorization", "Bearer "+p.Key)
	default:
		out.Header.Set(p.keyHeader, p.Key)
	}
	betas := out.Header.Values("Anthropic-Beta")
	if p.oauth() && p.Provider == run.Anthropic && !strings.Contains(strings.Join(betas, ","), oauthBeta) {
		out.Header.Set("Anthropic-Beta", strings.Join(append(betas, oauthBeta), ","))
	}
}
