package github

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// maxRepos is the most that GitHub lets one token name.
const maxRepos = 500

var (
	// ErrNotInstalled means that the App cannot see a repo.
	ErrNotInstalled = errors.New("the GitHub App is not installed")
	// ErrSeveralInstallations means that no one token can cover the repos. Those of one owner always can share one.
	ErrSeveralInstallations = errors.New("one GitHub token cannot cover the repos of several owners")
)

// Token is a secret. Printing or logging it shows a mask.
type Token struct {
	Value string
	// ExpiresAt is zero for a personal access token.
	ExpiresAt time.Time
}

const mask = "[GitHub token]"

// Format implements fmt.Formatter.
func (Token) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(mask)) }

// LogValue implements slog.LogValuer.
func (Token) LogValue() slog.Value { return slog.StringValue(mask) }

// Access is what a token is for.
type Access int

// Each Access allows reading the code, and at most one thing more.
const (
	Read Access = iota
	Push
	OpenPullRequest
)

type installation struct {
	ID          int64
	Permissions map[string]string
}

func (a Access) permissions(granted installation) map[string]string {
	wanted := map[string]string{"metadata": "read", "contents": "read"}
	switch a {
	case Push:
		wanted["contents"] = "write"
		// Without this GitHub refuses commits that touch .github/workflows. The App's owner chooses.
		if granted.Permissions["workflows"] == "write" {
			wanted["workflows"] = "write"
		}
	case OpenPullRequest:
		wanted["pull_requests"] = "write"
	}
	return wanted
}

// Mint makes a token, good for an hour, for exactly these repos. It makes none if they span installations.
func (b *Broker) Mint(ctx context.Context, repos []Repo, access Access) (Token, error) {
	if !b.HasApp() {
		return Token{}, errors.New("no GitHub App is set up: give the server an App's id and private key")
	}
	// A request that names no repo would get all of them.
	if len(repos) == 0 || len(repos) > maxRepos {
		return Token{}, fmt.Errorf("a GitHub token covers 1 to %d repos, not %d", maxRepos, len(repos))
	}
	// GitHub allows ten minutes. These times bear a clock that is a minute fast or five minutes slow.
	now := time.Now()
	proof, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer: b.appID, IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)), ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).SignedString(b.key)
	if err != nil {
		return Token{}, fmt.Errorf("sign with the GitHub App's private key: %w", err)
	}
	install, err := b.installation(ctx, proof, repos)
	if err != nil {
		return Token{}, err
	}
	request := struct {
		Repositories []string          `json:"repositories"`
		Permissions  map[string]string `json:"permissions"`
	}{Permissions: access.permissions(install)}
	for _, repo := range repos {
		if !slices.ContainsFunc(request.Repositories, func(name string) bool { return strings.EqualFold(name, repo.Name) }) {
			request.Repositories = append(request.Repositories, repo.Name)
		}
	}
	var reply struct {
		Token     string
		ExpiresAt time.Time `json:"expires_at"`
	}
	err = b.call(ctx, proof, http.MethodPost, fmt.Sprintf("/app/installations/%d/access_tokens", install.ID), request, &reply)
	switch status := refusal(err).Status; {
	case status == http.StatusUnprocessableEntity || status == http.StatusForbidden:
		return Token{}, fmt.Errorf("GitHub gives the App no token for %v: check that its installation is active and has accepted the permissions %v (%w)",
			repos, request.Permissions, err)
	case err != nil:
		return Token{}, b.explainApp(err)
	}
	return Token{Value: reply.Token, ExpiresAt: reply.ExpiresAt}, nil
}

func (b *Broker) installation(ctx context.Context, proof string, repos []Repo) (installation, error) {
	var shared installation
	for i, repo := range repos {
		var found installation
		err := b.call(ctx, proof, http.MethodGet, repo.apiPath()+"/installation", nil, &found)
		switch refused := refusal(err); {
		case refused.Status == http.StatusNotFound && !strings.Contains(refused.Message, "Integration"):
			return shared, fmt.Errorf("%w on %s, or there is no such repo: install the App there, or add the repo to its installation", ErrNotInstalled, repo)
		case err != nil:
			return shared, b.explainApp(err)
		case i > 0 && found.ID != shared.ID:
			return shared, fmt.Errorf("%w, such as %s and %s", ErrSeveralInstallations, repos[0], repo)
		}
		shared = found
	}
	return shared, nil
}

// explainApp adds the remedy to a failure to sign in as the App.
func (b *Broker) explainApp(err error) error {
	switch refused := refusal(err); {
	case strings.Contains(refused.Message, "('exp')") || strings.Contains(refused.Message, "('iat')"):
		return fmt.Errorf("this host's clock differs from GitHub's: set it right, for example with NTP (%w)", err)
	case refused.Status == http.StatusUnauthorized || refused.Status == http.StatusNotFound:
		return fmt.Errorf("GitHub does not accept App %s with this private key: check the id, or make a new key on the App's settings page (%w)", b.appID, err)
	}
	return err
}

// Revoke ends a token that Mint made. One that has already expired or been revoked is no error.
func (b *Broker) Revoke(ctx context.Context, token string) error {
	if token == "" || token == b.pat.Value {
		return nil
	}
	err := b.call(ctx, token, http.MethodDelete, "/installation/token", nil, nil)
	if err != nil && refusal(err).Status != http.StatusUnauthorized {
		return fmt.Errorf("revoke a GitHub token: %w", err)
	}
	return nil
}
