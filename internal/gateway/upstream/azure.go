package upstream

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"golang.org/x/oauth2"

	"github.com/dispatch/dispatch/internal/core/run"
)

// azureScopes are the scopes of the tokens for each API, as OpenAI's and Anthropic's SDKs ask for them.
var azureScopes = map[run.Provider]string{
	run.OpenAI:    "https://cognitiveservices.azure.com/.default",
	run.Anthropic: "https://ai.azure.com/.default",
}

// azureAPIPath matches what the portal shows after a resource's endpoint, such as /openai/deployments/NAME/chat/completions.
var azureAPIPath = regexp.MustCompile(`(/(openai|anthropic|api/projects)(/.*)?|/)$`)

// azureBase returns the base URL of one API on an Azure resource. There, both APIs have their makers' own paths and bodies,
// with the name of a deployment as the model.
func azureBase(endpoint *url.URL, api run.Provider) *url.URL {
	base := *endpoint
	base.RawPath = ""
	base.Path = azureAPIPath.ReplaceAllString(base.Path, "")
	if api == run.Anthropic {
		base.Path += "/anthropic"
	} else {
		base.Path += "/openai/v1"
	}
	// The dated versions belong to the older API, which has a path for each deployment.
	query := base.Query()
	query.Del("api-version")
	base.RawQuery = query.Encode()
	return &base
}

// prepareForAzure adds the resource's key to a request, or else a token from Microsoft Entra.
func (e *Endpoint) prepareForAzure(ctx context.Context, request Request) (*http.Request, []string, error) {
	setBetas(request.Header, betasOf(request.Header))
	out, err := e.newRequest(ctx, request, request.Path)
	if err != nil {
		return nil, nil, err
	}
	if !e.Ambient {
		keyHeader := "Api-Key"
		if e.API == run.Anthropic {
			keyHeader = "X-Api-Key"
		}
		out.Header.Set(keyHeader, e.Key)
		return out, []string{e.Key}, nil
	}

	token, err := e.entraToken()
	if err != nil {
		return nil, nil, signInFailure("Azure", err, "run `az login` as the server's user, or give the server a managed identity")
	}
	token.SetAuthHeader(out)
	return out, []string{token.AccessToken}, nil
}

// entraToken returns a token from the Azure SDK's usual chain of credentials.
func (e *Endpoint) entraToken() (*oauth2.Token, error) {
	scope := azureScopes[e.API]
	source, err := e.SignIns.azure.get(scope, func() (oauth2.TokenSource, error) {
		chain, err := azidentity.NewDefaultAzureCredential(nil)
		if err != nil {
			return nil, err
		}
		// Some links of the chain keep no token themselves, and would start the az program for every request.
		return oauth2.ReuseTokenSourceWithExpiry(nil, entraSource{chain: chain, scope: scope}, 2*time.Minute), nil
	})
	if err != nil {
		return nil, err
	}
	return source.Token()
}

// entraSource is an oauth2.TokenSource on the Azure SDK.
type entraSource struct {
	chain azcore.TokenCredential
	scope string
}

func (s entraSource) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), signInTimeout)
	defer cancel()
	token, err := s.chain.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{s.scope}})
	if err != nil {
		return nil, err
	}
	return &oauth2.Token{AccessToken: token.Token, Expiry: token.ExpiresOn}, nil
}
