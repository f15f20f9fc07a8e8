package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/yamltext"
)

func (a *app) credentialsCommand() *cobra.Command {
	var c credential.Credential
	var refresh credential.Refresh
	set := command("set NAME", "Store a secret from standard input, encrypted", func(ctx context.Context, args []string) (err error) {
		c.Name, c.Provider = args[0], run.Provider(strings.ToLower(cmp.Or(string(c.Provider), args[0])))
		if c.Key, err = a.secret(); err != nil {
			return err
		}
		if refresh != (credential.Refresh{}) {
			if err := readOAuth(&c, refresh); err != nil {
				return err
			}
		}
		if err := a.up(ctx); err != nil {
			return err
		}
		stored, err := client.Post[credential.Credential](ctx, a.api, "credentials", c)
		return a.done(err, "Stored %s, %s.", stored.Name, kindOf(stored))
	})
	set.Example = `  dispatch credentials set anthropic < key.txt
  dispatch credentials set router --provider openai --base-url https://openrouter.ai/api/v1
  dispatch credentials set github --app-id 12345 < app.private-key.pem`
	set.Flags().StringVar((*string)(&c.Provider), "provider", "", "anthropic, openai, gemini or github (default: the name)")
	set.Flags().StringVar(&c.BaseURL, "base-url", "", "the API's base `URL`, or a GitHub Enterprise's web address")
	set.Flags().BoolVar(&c.Subscription, "subscription", false, "the secret is a Claude subscription's token, for the claude adapter")
	set.Flags().BoolVar(&c.Bearer, "bearer", false, "send the key as a bearer token, like ANTHROPIC_AUTH_TOKEN")
	set.Flags().StringVar(&c.AppID, "app-id", "", "the secret is the private key of the GitHub App with this `id`")
	set.Flags().StringVar(&refresh.URL, "token-url", "", "the secret is an OAuth token response (JSON), to be refreshed at this `URL`")
	set.Flags().StringVar(&refresh.ClientID, "client-id", "", "the OAuth client's `id`")
	return parent("credentials", "Keep provider keys and GitHub credentials on the server", set,
		query(a, "ls", "List the credentials, without their secrets", a.listing("credentials"),
			list(a, "No credentials are stored.", []string{"NAME", "KIND", "BASE URL"}, func(c credential.Credential) []string {
				return []string{c.Name, kindOf(c), c.BaseURL}
			})),
		command("rm NAME", "Remove a credential", func(ctx context.Context, args []string) error {
			_, err := client.Delete[bool](ctx, a.api, a.route("credentials", args[0]))
			return a.done(err, "Removed %s.", args[0])
		}),
	)
}

// secret reads standard input, without echo on a terminal.
func (a *app) secret() (string, error) {
	fd, tty := terminal(a.In)
	if !tty {
		text, err := a.text([]string{"-"})
		if err != nil {
			return "", err
		}
		lines, err := yamltext.Lines("standard input", []byte(text))
		return strings.Join(lines, "\n"), err
	}
	a.err.write(bold, "The secret (not shown): ")
	secret, err := term.ReadPassword(fd)
	a.err.endLine()
	return string(secret), err
}

func readOAuth(c *credential.Credential, refresh credential.Refresh) error {
	if refresh.URL == "" {
		return run.Invalidf("--client-id needs --token-url")
	}
	var response struct {
		Access    string `json:"access_token"`
		Refresh   string `json:"refresh_token"`
		ExpiresIn int64  `json:"expires_in"`
	}
	if json.Unmarshal([]byte(c.Key), &response) != nil || response.Access == "" {
		return run.Invalidf("with --token-url, standard input must be JSON with access_token, refresh_token and expires_in")
	}
	refresh.Token, refresh.ExpiresAt = response.Refresh, time.Now().Add(time.Duration(response.ExpiresIn)*time.Second).UTC()
	c.Key, c.Refresh = response.Access, &refresh
	return nil
}

func kindOf(c credential.Credential) string {
	switch {
	case c.AppID != "":
		return "the key of GitHub App " + c.AppID
	case c.Provider == credential.GitHub:
		return "a GitHub personal access token"
	case c.Refresh != nil:
		return "an OAuth token for " + string(c.Provider) + " that refreshes itself"
	case c.Subscription:
		return "a subscription token for " + string(c.Provider)
	}
	return "an API key for " + string(c.Provider)
}

func (a *app) usersCommand() *cobra.Command {
	var member api.Member
	add := command("add NAME", "Add a member and print their token, or change one", func(ctx context.Context, args []string) error {
		member.Name = args[0]
		if err := a.up(ctx); err != nil {
			return err
		}
		token, err := client.Post[string](ctx, a.api, "members", member)
		if err != nil || token == "" {
			return a.done(err, "Changed %s. Their token stays the same.", member.Name)
		}
		a.out.line(plain, "%s", token)
		return a.done(nil, "This is %s's DISPATCH_TOKEN. It cannot be shown again.", member.Name)
	})
	add.Flags().StringVar(&member.FullName, "full-name", "", "the `name` under which commits credit them")
	add.Flags().StringVar(&member.Email, "email", "", "the `address` under which commits credit them")
	add.Flags().StringSliceVar(&member.Workspaces, "workspaces", nil, "their workspaces' `names`, the default one first (default: default)")
	add.Flags().BoolVar(&member.NewToken, "new-token", false, "replace their token")
	return parent("users", "Give other people tokens and workspaces of their own", add,
		query(a, "ls", "List the members", a.listing("members"),
			list(a, "There are no members.", []string{"NAME", "FULL NAME", "EMAIL", "WORKSPACES"}, func(m api.Member) []string {
				return []string{m.Name, m.FullName, m.Email, strings.Join(m.Workspaces, ", ")}
			})),
		command("rm NAME", "Remove a member; their token stops working", func(ctx context.Context, args []string) error {
			_, err := client.Delete[team.Member](ctx, a.api, a.route("members", args[0]))
			return a.done(err, "Removed %s. Runs of theirs that are under way go on until they are stopped.", args[0])
		}),
	)
}
