package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/yamltext"
)

func (a *app) credentialsCommand() *cobra.Command {
	list := tablePrinter(a, "No credentials are stored.", []string{"NAME", "KIND", "BASE URL"}, func(c credential.Credential) []string {
		return []string{c.Name, describeCredential(c), c.BaseURL}
	})
	return parentCommand("credentials", "Keep provider keys, forges' tokens and secrets on the server",
		a.credentialsSetCommand(),
		queryCommand(a, "ls", "List the credentials, without their secrets", a.collectionRoute("credentials"), list),
		command("rm NAME", "Remove a credential", a.removeCredential),
	)
}

func (a *app) credentialsSetCommand() *cobra.Command {
	var cred credential.Credential
	var refresh credential.Refresh
	cmd := command("set NAME", "Store a secret from standard input, encrypted", func(ctx context.Context, args []string) error {
		cred.Name = args[0]
		provider := cmp.Or(string(cred.Provider), cred.Name)
		cred.Provider = run.Provider(strings.ToLower(provider))
		secret, err := a.readSecret(cred.Provider)
		if err != nil {
			return err
		}
		cred.Key = secret
		if refresh != (credential.Refresh{}) {
			if err := parseOAuthResponse(&cred, refresh); err != nil {
				return err
			}
		}
		if err := a.ensureServer(ctx); err != nil {
			return err
		}
		stored, err := client.Post[credential.Credential](ctx, a.api, "credentials", cred)
		if err != nil {
			return err
		}
		a.notef("Stored %s, %s.", stored.Name, describeCredential(stored))
		return nil
	})
	flags := cmd.Flags()
	flags.StringVar((*string)(&cred.Provider), "provider", "", "the `provider`: anthropic, openai, gemini, bedrock, vertex, azure, github, gitea, gitlab, or secret for a variable of sandboxes (default: NAME)")
	flags.StringVar(&cred.BaseURL, "base-url", "", "the API's base `URL`, an Azure resource's endpoint, or a forge's web address")
	flags.StringVar(&cred.Region, "region", "", "the `region` on Bedrock or Vertex (default on Vertex: global)")
	flags.StringVar(&cred.Project, "project", "", "the Google Cloud project's `id`, for Vertex")
	flags.StringVar(&cred.Profile, "profile", "", "the `name` of the server's AWS profile, for Bedrock")
	flags.StringVar(&cred.Workspace, "anthropic-workspace", "", "the workspace's `id`, for an Anthropic key that is not scoped to one")
	flags.BoolVar(&cred.Subscription, "subscription", false, "the secret is a Claude subscription's token, for your own runs on the claude adapter")
	flags.BoolVar(&cred.Bearer, "bearer", false, "send the key as a bearer token, like ANTHROPIC_AUTH_TOKEN")
	flags.StringVar(&cred.AppID, "app-id", "", "the secret is the private key of the GitHub App with this `id`")
	flags.StringVar(&refresh.URL, "token-url", "", "the secret is an OAuth token response (JSON), to be refreshed at this `URL`")
	flags.StringVar(&refresh.ClientID, "client-id", "", "the OAuth client's `id`")
	return cmd
}

func (a *app) removeCredential(ctx context.Context, args []string) error {
	if _, err := client.Delete[bool](ctx, a.api, a.route("credentials", args[0])); err != nil {
		return err
	}
	a.notef("Removed %s.", args[0])
	return nil
}

// readSecret reads a secret from standard input. At a terminal it asks for it, and does not echo it.
func (a *app) readSecret(provider run.Provider) (string, error) {
	if fd, ok := terminalFD(a.In); ok {
		prompt := "The secret (not shown): "
		switch {
		case provider == run.Vertex:
			return "", nil // A key file is not typed.
		case provider.IsCloud():
			prompt = "The API key (not shown), or nothing to use the server's own sign-in: "
		}
		a.stderr.write(bold, prompt)
		secret, err := term.ReadPassword(fd)
		a.stderr.endLine()
		return string(secret), err
	}
	text, err := readText(a.In)
	if err != nil {
		return "", err
	}
	lines, err := yamltext.Lines("standard input", []byte(text))
	return strings.Join(lines, "\n"), err
}

// parseOAuthResponse replaces cred.Key, which holds an OAuth token response, with the access token in it, and records
// how to refresh that token.
func parseOAuthResponse(cred *credential.Credential, refresh credential.Refresh) error {
	if refresh.URL == "" {
		return run.Invalidf("--client-id needs --token-url")
	}
	var response struct {
		AccessToken  string `json:"access_token"`
		RefreshToken string `json:"refresh_token"`
		ExpiresIn    int64  `json:"expires_in"`
	}
	parsed := json.Unmarshal([]byte(cred.Key), &response) == nil
	if !parsed || response.AccessToken == "" {
		return run.Invalidf("with --token-url, standard input must be JSON with access_token, refresh_token and expires_in")
	}
	refresh.Token = response.RefreshToken
	refresh.ExpiresAt = time.Now().Add(time.Duration(response.ExpiresIn) * time.Second).UTC()
	cred.Key = response.AccessToken
	cred.Refresh = &refresh
	return nil
}

func describeCredential(cred credential.Credential) string {
	switch {
	case cred.Provider == credential.Secret:
		return "a secret for runs, as " + strings.ToUpper(cred.Name)
	case cred.AppID != "":
		return "the key of GitHub App " + cred.AppID
	case cred.Provider == credential.GitHub:
		return "a GitHub personal access token"
	case cred.IsForge():
		return "an access token for " + string(cred.Provider)
	case cred.Refresh != nil:
		return "an OAuth token for " + string(cred.Provider) + " that refreshes itself"
	case cred.Ambient:
		return commaList("the server's own sign-in to "+string(cred.Provider), labelled("profile", cred.Profile), labelled("project", cred.Project), cred.Region)
	case cred.Provider == run.Vertex:
		return commaList("a service account for vertex", labelled("project", cred.Project), cred.Region)
	case cred.Subscription:
		return "a subscription token for " + string(cred.Provider)
	}
	return commaList("an API key for "+string(cred.Provider), cred.Region, labelled("workspace", cred.Workspace))
}
