package upstream

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/dispatch/dispatch/internal/core/run"
)

const googleScope = "https://www.googleapis.com/auth/cloud-platform"

func (e *Endpoint) vertexRegion() string { return cmp.Or(e.Region, "global") }

func vertexBaseURL(region string) string {
	switch region {
	case "global":
		return "https://aiplatform.googleapis.com"
	case "us", "eu":
		return "https://aiplatform." + region + ".rep.googleapis.com"
	default:
		return "https://" + region + "-aiplatform.googleapis.com"
	}
}

// prepareForVertex addresses a Messages or a Gemini request to a project on Vertex, with an access token.
func (e *Endpoint) prepareForVertex(ctx context.Context, request Request) (*http.Request, []string, error) {
	toVertex := toVertexGemini
	if e.API == run.Anthropic {
		toVertex = toVertexClaude
	}
	publisherPath, err := toVertex(&request)
	if err != nil {
		return nil, nil, err
	}
	// Claude Code's setting for this address ends in the API's version, and Google's own does not.
	path := "/projects/" + e.Project + "/locations/" + e.vertexRegion() + "/publishers/" + publisherPath
	if !strings.HasSuffix(strings.TrimRight(e.base.Path, "/"), "/v1") {
		path = "/v1" + path
	}
	out, err := e.newRequest(ctx, request, path)
	if err != nil {
		return nil, nil, err
	}

	token, err := e.googleToken()
	if err != nil {
		return nil, nil, signInFailure("Google Cloud", err,
			"run `gcloud auth application-default login` as the server's user, or set GOOGLE_APPLICATION_CREDENTIALS there")
	}
	token.SetAuthHeader(out)
	return out, []string{token.AccessToken}, nil
}

// toVertexClaude rewrites a Messages request, and returns its path from the publisher's name on.
func toVertexClaude(request *Request) (string, error) {
	if request.Path != messagesPath && request.Path != countTokensPath {
		return "", ErrNotServed
	}
	if err := moveVersionToBody(request, "vertex-2023-10-16"); err != nil {
		return "", err
	}
	setBetas(request.Header, betasOf(request.Header))
	request.Query = nil
	if request.Path == countTokensPath {
		return "anthropic/models/count-tokens:rawPredict", nil
	}

	model, err := takeField(request, "model")
	if err != nil {
		return "", err
	}
	operation := "rawPredict"
	if gjson.GetBytes(request.Body, "stream").Bool() {
		operation = "streamRawPredict"
	}
	return "anthropic/models/" + url.PathEscape(model.Str) + ":" + operation, nil
}

// toVertexGemini returns the path of a Gemini request from the publisher's name on. Its body needs no change.
func toVertexGemini(request *Request) (string, error) {
	_, call, found := strings.Cut(request.Path, "/models/")
	if !found || request.Method != http.MethodPost {
		return "", ErrNotServed
	}
	return "google/models/" + call, nil
}

// googleToken returns an access token from the credential's service account, or else from the application default credentials.
func (e *Endpoint) googleToken() (*oauth2.Token, error) {
	source, err := e.SignIns.google.get(e.ID(), func() (oauth2.TokenSource, error) {
		// The source keeps this context for every later renewal, so it cannot be that of a request.
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: signInTimeout})
		var found *google.Credentials
		var err error
		if e.Ambient {
			found, err = google.FindDefaultCredentials(ctx, googleScope)
		} else {
			found, err = google.CredentialsFromJSONWithType(ctx, []byte(e.Key), google.ServiceAccount, googleScope)
		}
		if err != nil {
			return nil, err
		}
		return found.TokenSource, nil
	})
	if err != nil {
		return nil, err
	}
	return source.Token()
}
