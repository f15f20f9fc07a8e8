package gateway

import (
	"cmp"
	"context"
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
	// Credential has the base URL as users write it: Anthropic's without /v1, and OpenAI's with it. Empty means the
	// provider's own. The key may be empty for a local server.
	credential.Credential
	// Renew, if set, returns the key to use in place of Key, each time that a request is sent.
	Renew func(context.Context) (string, error)
	// PublicOnly refuses a base URL that leads to a loopback, private or link-local address.
	PublicOnly bool
}

const oauthBeta = "oauth-2025-04-20"

// vendor is what differs between the providers.
type vendor struct {
	baseURL, keyHeader string
	// mount is the gateway's path that stands for the base URL.
	mount  string
	routes []route
}

var vendors = map[run.Provider]vendor{
	run.Anthropic: {"https://api.anthropic.com", "X-Api-Key", "/anthropic", anthropicRoutes},
	run.OpenAI:    {"https://api.openai.com/v1", "", "/openai/v1", openAIRoutes},
	run.Gemini:    {"https://generativelanguage.googleapis.com", "X-Goog-Api-Key", "/gemini", geminiRoutes},
}

// Only these pass from the agent to the provider: others could carry the
// token, pick another account or method, or ask for a reply that cannot be metered.
var (
	passedHeader = regexp.MustCompile(`(?i)^(accept|content-type|user-agent|anthropic-(version|beta|dangerous-direct-browser-access)|` +
		`openai-beta|x-stainless-.*|x-app|x-claude-code-.*|x-goog-api-client|http-referer|x-title|originator|session[-_]id)$`)
	passedQuery = []string{"beta", "alt", "limit", "after_id", "before_id", "pageSize", "pageToken", "client_version"}
)

// provider is a checked Upstream.
type provider struct {
	Upstream
	vendor
	base *url.URL
	// keySetting and baseSetting say in messages what the user has to change.
	keySetting, baseSetting string
	// hidden is what secrets is made of.
	hidden    []string
	secrets   secrets
	transport *http.Transport
}

func newProvider(u Upstream) (*provider, error) {
	v, known := vendors[u.Provider]
	if !known {
		return nil, run.Invalidf("unknown provider %q: use anthropic, openai or gemini", u.Provider)
	}
	u.Key, u.BaseURL = strings.TrimSpace(u.Key), strings.TrimSpace(u.BaseURL)
	if err := u.Check(); err != nil {
		return nil, err
	}
	keySetting, baseSetting := u.Settings()
	base, err := url.Parse(cmp.Or(u.BaseURL, v.baseURL))
	if err != nil {
		return nil, err
	}
	password, _ := base.User.Password()
	hidden := []string{u.Key, base.User.Username(), password}
	if base.User != nil {
		hidden = append(hidden, strings.TrimPrefix(egress.BasicAuth(base.User), "Basic "))
	}
	for _, values := range base.Query() {
		hidden = append(hidden, values...)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if u.PublicOnly { // a proxy would resolve the name for itself
		transport.Proxy, transport.DialContext = nil, egress.Guard{}.DialContext
	}
	return &provider{
		Upstream: u, vendor: v, base: base, keySetting: keySetting, baseSetting: baseSetting,
		hidden: hidden, secrets: newSecrets(hidden), transport: transport,
	}, nil
}

// renewed returns the provider with the key that is current now.
func (p *provider) renewed(ctx context.Context) (_ *provider, err error) {
	if p.Renew == nil {
		return p, nil
	}
	next := *p
	if next.Key, err = p.Renew(ctx); err != nil {
		return p, err
	}
	next.secrets = newSecrets(append(slices.Clone(p.hidden), next.Key))
	return &next, nil
}

// oauth reports whether the key is a token from signing in.
func (p *provider) oauth() bool { return p.Subscription || p.Refresh != nil }

// address is the base URL as messages show it.
func (p *provider) address() string {
	return p.base.Scheme + "://" + p.base.Host + p.base.EscapedPath()
}

// aim points the agent's request at the provider.
// Without an Accept-Encoding, the transport asks for gzip alone and undoes it.
func (p *provider) aim(out *http.Request, path string) {
	query := p.base.Query()
	for name, values := range out.URL.Query() {
		if slices.Contains(passedQuery, name) {
			query[name] = values
		}
	}
	out.URL = &url.URL{Scheme: p.base.Scheme, Host: p.base.Host, Path: strings.TrimRight(p.base.Path, "/") + path, RawQuery: query.Encode()}
	out.Host, out.TransferEncoding, out.Trailer = "", nil, nil
	for name := range out.Header {
		if !passedHeader.MatchString(name) {
			delete(out.Header, name)
		}
	}
}

// authorize gives a request the real credentials.
func (p *provider) authorize(out *http.Request) {
	if p.base.User != nil {
		out.Header.Set("Authorization", egress.BasicAuth(p.base.User))
	}
	switch {
	case p.Key == "":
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
