package upstream

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	betaHeader    = "Anthropic-Beta"
	versionHeader = "Anthropic-Version"
	// oauthBeta is the beta without which Anthropic rejects an OAuth token.
	oauthBeta = "oauth-2025-04-20"
)

// UsesOAuth reports whether the key is an OAuth access token rather than an API key.
func (e *Endpoint) UsesOAuth() bool { return e.Subscription || e.Refresh != nil }

// preparePlain builds a request for a provider's own API, or for a server that imitates it.
func (e *Endpoint) preparePlain(ctx context.Context, request Request) (*http.Request, []string, error) {
	key := e.Key
	if e.Renew != nil {
		var err error
		key, err = e.Renew(ctx)
		if err != nil {
			return nil, nil, err // The user is shown this error as it is.
		}
	}
	secrets := []string{e.Key, key}
	out, err := e.newRequest(ctx, request, request.Path)
	if err != nil {
		return nil, secrets, err
	}

	switch {
	case key == "":
		// A local server needs no key.
	case e.UsesOAuth() || e.Bearer || e.Provider == run.OpenAI:
		out.Header.Set("Authorization", "Bearer "+key)
	case e.Provider == run.Anthropic:
		out.Header.Set("X-Api-Key", key)
	default:
		out.Header.Set("X-Goog-Api-Key", key)
	}
	if e.Provider != run.Anthropic {
		return out, secrets, nil
	}

	betas := betasOf(out.Header)
	if e.UsesOAuth() {
		betas = append(betas, oauthBeta)
	}
	setBetas(out.Header, betas)
	if e.Workspace != "" {
		out.Header.Set("Anthropic-Workspace-Id", e.Workspace)
	}
	return out, secrets, nil
}

// betasOf returns the betas that a request asks for. It leaves out that of OAuth, which depends on the real credential,
// and not on what the agent believes it has.
func betasOf(header http.Header) []string {
	betas := strings.FieldsFunc(strings.Join(header.Values(betaHeader), ","), func(r rune) bool { return r == ',' || r == ' ' })
	return slices.DeleteFunc(betas, func(beta string) bool { return beta == oauthBeta })
}

func setBetas(header http.Header, betas []string) {
	header.Del(betaHeader)
	if len(betas) > 0 {
		header.Set(betaHeader, strings.Join(betas, ","))
	}
}
