package github

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v88/github"

	"github.com/dispatch/dispatch/internal/platform/retry"
)

const (
	// maxRepos is the most repos that GitHub lets one token name.
	maxRepos = 500
	// propagationTime is how long a new token is given to reach all of GitHub's servers.
	propagationTime = 10 * time.Second
	// mask is what a Token shows when it is printed or logged.
	mask = "[GitHub token]"
	// appSuffix ends the login of every App.
	appSuffix = "[bot]"
)

var (
	// ErrNotInstalled means that the App cannot see a repo.
	ErrNotInstalled = errors.New("the GitHub App is not installed")
	// ErrSeveralInstallations means that the repos belong to different installations of the App, so no single
	// token can cover them. The repos of one owner always share an installation.
	ErrSeveralInstallations = errors.New("one GitHub token cannot cover the repos of several owners")

	errNoApp = errors.New("no GitHub App is set up: give the server an App's id and private key")
)

// Token is an installation token or a personal access token. Printing or logging it shows a mask.
type Token struct {
	Value string
	// MintedAt and ExpiresAt are zero for a personal access token.
	MintedAt, ExpiresAt time.Time
}

// Format implements fmt.Formatter.
func (Token) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(mask)) }

// LogValue implements slog.LogValuer.
func (Token) LogValue() slog.Value { return slog.StringValue(mask) }

// retryPolicy is the policy for a request with this token. GitHub takes a moment to spread a new token to all of its
// servers, and meanwhile may answer 401, 403 or 404. Minting another token would only start the wait again, so the
// request is repeated with the same one. An older token gets one try.
func (t Token) retryPolicy() retry.Policy {
	return retry.Policy{
		Delay:    100 * time.Millisecond,
		MaxDelay: time.Second,
		Retryable: func(err error) bool {
			switch refusal(err).Status {
			case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
				return time.Since(t.MintedAt) < propagationTime
			}
			return false
		},
	}
}

// Access is what a token is for.
type Access int

// Each Access allows reading the code.
const (
	Read Access = iota
	Push
	// Manage allows all that a forge.Client does, and pushing, as far as the App's installation has been granted that.
	Manage
	// ReadItems is like Manage, but allows no change.
	ReadItems
)

// permissions returns what to ask for, given what the App's installation has been granted.
func (a Access) permissions(granted *gogithub.InstallationPermissions) *gogithub.InstallationPermissions {
	wanted := &gogithub.InstallationPermissions{Metadata: new("read"), Contents: new("read")}
	switch a {
	case Push:
		wanted.Contents = new("write")
		// GitHub refuses a push that touches .github/workflows unless the token has this permission.
		// It is optional, so it is asked for only if the App's owner has granted it.
		if granted.GetWorkflows() == "write" {
			wanted.Workflows = new("write")
		}
	case Manage, ReadItems:
		level := "read"
		if a == Manage {
			level = "write"
			wanted.Workflows = atMost(level, granted.GetWorkflows())
		}
		wanted.Contents = cmp.Or(atMost(level, granted.GetContents()), wanted.Contents)
		wanted.Issues = atMost(level, granted.GetIssues())
		wanted.PullRequests = atMost(level, granted.GetPullRequests())
		wanted.Checks = atMost("read", granted.GetChecks())
		wanted.Statuses = atMost("read", granted.GetStatuses())
		wanted.Actions = atMost("read", granted.GetActions())
	}
	return wanted
}

// atMost returns the lower of two levels of a permission, or nil if it was not granted.
// GitHub refuses the whole token if one permission is more than the installation has.
func atMost(wanted, granted string) *string {
	switch granted {
	case "":
		return nil
	case "read":
		return &granted
	}
	return &wanted
}

// AppLogin returns the login under which the App acts, such as dispatch[bot].
func (b *Broker) AppLogin(ctx context.Context) (string, error) {
	if !b.HasApp() {
		return "", errNoApp
	}
	client, err := b.appClient()
	if err != nil {
		return "", err
	}
	app, response, err := client.Apps.Get(ctx, "")
	if err != nil {
		return "", b.explainSignIn(b.translate(response, err))
	}
	if app.GetSlug() == "" {
		return "", b.notGitHub(errors.New("its answer names no App"))
	}
	return app.GetSlug() + appSuffix, nil
}

// Mint makes an installation token for exactly these repos, which must share one installation. It is valid for an hour.
func (b *Broker) Mint(ctx context.Context, repos []Repo, access Access) (Token, error) {
	if !b.HasApp() {
		return Token{}, errNoApp
	}
	// GitHub answers a request that names no repo with a token for all of them.
	if len(repos) == 0 || len(repos) > maxRepos {
		return Token{}, fmt.Errorf("a GitHub token covers 1 to %d repos, not %d", maxRepos, len(repos))
	}
	app, err := b.appClient()
	if err != nil {
		return Token{}, err
	}
	installation, err := b.findInstallation(ctx, app, repos)
	if err != nil {
		return Token{}, err
	}

	options := &gogithub.InstallationTokenOptions{
		Repositories: distinctNames(repos),
		Permissions:  access.permissions(installation.GetPermissions()),
	}
	minted, response, err := app.Apps.CreateInstallationToken(ctx, installation.GetID(), options)
	err = b.translate(response, err)
	switch status := refusal(err).Status; {
	case status == http.StatusUnprocessableEntity || status == http.StatusForbidden:
		permissions, _ := json.Marshal(options.Permissions) // A struct of strings always encodes.
		return Token{}, fmt.Errorf("GitHub gives the App no token for %v: check that its installation is active and has accepted the permissions %s (%w)",
			repos, permissions, err)
	case err != nil:
		return Token{}, b.explainSignIn(err)
	case minted.GetToken() == "":
		return Token{}, b.notGitHub(errors.New("its answer holds no token"))
	}
	return Token{Value: minted.GetToken(), MintedAt: time.Now(), ExpiresAt: minted.GetExpiresAt().Time}, nil
}

// AwaitToken waits until GitHub accepts a token that was just minted for repo, or for ten seconds at most.
// Call it before giving the token to git or to an agent, neither of which tries again after a refusal.
// It reports no failure, because the token's real use will meet the same one and can explain it better.
func (b *Broker) AwaitToken(ctx context.Context, token Token, repo Repo) {
	client, err := b.tokenClient(token.Value)
	if err != nil {
		return
	}
	_ = token.retryPolicy().Do(ctx, func() error {
		_, response, err := client.Repositories.Get(ctx, repo.Owner, repo.Name)
		return b.translate(response, err)
	})
}

// Revoke ends a token that Mint made. One that has already expired or been revoked is no error.
func (b *Broker) Revoke(ctx context.Context, token string) error {
	if token == "" || token == b.pat.Value {
		return nil
	}
	client, err := b.tokenClient(token)
	if err != nil {
		return err
	}
	err = b.translate(client.Apps.RevokeInstallationToken(ctx))
	if err != nil && refusal(err).Status != http.StatusUnauthorized {
		return fmt.Errorf("revoke a GitHub token: %w", err)
	}
	return nil
}

// findInstallation returns the one installation of the App that covers all the repos.
func (b *Broker) findInstallation(ctx context.Context, app *gogithub.Client, repos []Repo) (*gogithub.Installation, error) {
	var shared *gogithub.Installation
	for i, repo := range repos {
		found, response, err := app.Apps.GetRepositoryInstallation(ctx, repo.Owner, repo.Name)
		err = b.translate(response, err)
		// An unknown App id is a 404 too, with the message "Integration not found".
		switch refused := refusal(err); {
		case refused.Status == http.StatusNotFound && !strings.Contains(refused.Message, "Integration"):
			return nil, fmt.Errorf("%w on %s, or there is no such repo: install the App there, or add the repo to its installation", ErrNotInstalled, repo)
		case err != nil:
			return nil, b.explainSignIn(err)
		case i > 0 && found.GetID() != shared.GetID():
			return nil, fmt.Errorf("%w, such as %s and %s", ErrSeveralInstallations, repos[0], repo)
		}
		shared = found
	}
	return shared, nil
}

// explainSignIn adds the remedy to a failure to sign in as the App.
func (b *Broker) explainSignIn(err error) error {
	switch refused := refusal(err); {
	case strings.Contains(refused.Message, "('exp')") || strings.Contains(refused.Message, "('iat')"):
		return fmt.Errorf("this host's clock differs from GitHub's: set it right, for example with NTP (%w)", err)
	case refused.Status == http.StatusUnauthorized || refused.Status == http.StatusNotFound:
		return fmt.Errorf("GitHub does not accept App %s with this private key: check the id, or make a new key on the App's settings page (%w)", b.appID, err)
	}
	return err
}

// distinctNames lists the repos' names once each, ignoring letter case as GitHub does.
func distinctNames(repos []Repo) []string {
	var names []string
	for _, repo := range repos {
		listed := slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, repo.Name) })
		if !listed {
			names = append(names, repo.Name)
		}
	}
	return names
}
