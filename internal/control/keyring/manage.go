package keyring

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// List returns the stored credentials without their secrets. Not even the owner can read a secret back.
func (k *Keyring) List(ctx context.Context) (credential.Set, error) {
	stored, err := k.Stored(ctx, k.db.Reader)
	if err != nil {
		return nil, err
	}
	for i, c := range stored {
		stored[i] = c.Public()
	}
	return stored, nil
}

// Add validates a credential that a user has entered and stores it, in place of any with that name. It returns the credential
// without its secret. checkForge validates a forge's credential, whose format only the forge's client knows.
func (k *Keyring) Add(ctx context.Context, c credential.Credential, checkForge func(credential.Credential) error) (credential.Credential, error) {
	c.Name = strings.ToLower(c.Name)
	c.Key = strings.TrimSpace(c.Key)
	c.SuppliedBy = ""
	if c.Provider == "forgejo" {
		c.Provider = credential.Gitea
	}
	c.Ambient = c.Provider.IsCloud() && c.Key == ""
	if c.Provider == run.Anthropic && c.IsSubscription() {
		c.Subscription = true
	}
	if c.Provider == credential.Secret {
		return k.addSecret(ctx, c)
	}
	if err := validateEntered(c); err != nil {
		return credential.Credential{}, err
	}
	if c.IsForge() {
		if err := checkForge(c); err != nil {
			return credential.Credential{}, err
		}
	}
	if err := c.Check(); err != nil {
		return credential.Credential{}, err
	}
	if err := k.Put(ctx, c); err != nil {
		return credential.Credential{}, fmt.Errorf("store the credential %q: %w", c.Name, err)
	}
	return c.Public(), nil
}

// validateEntered catches the mistakes that can be made with the flags of `dispatch credentials set`.
func validateEntered(c credential.Credential) error {
	switch {
	case !directive.Mentionable(c.Name):
		return run.Invalidf("%q cannot be a credential's name: use letters, digits and dashes", c.Name)
	case !slices.Contains(run.Providers, c.Provider) && !c.IsForge():
		return run.Invalidf("unknown provider %q: give --provider anthropic, openai, gemini, bedrock, vertex, azure, github, gitea, gitlab or secret", c.Provider)
	case c.Key == "" && !c.Ambient:
		return run.Invalidf("the secret is empty: pipe it to standard input")
	case c.AppID != "" && c.Provider != credential.GitHub:
		return run.Invalidf("only a GitHub App has an app id: give --provider github, or leave out --app-id")
	case c.Subscription && c.Provider != run.Anthropic:
		return run.Invalidf("only Claude has subscriptions: give --provider anthropic, or leave out --subscription")
	case c.Workspace != "" && c.Provider != run.Anthropic:
		return run.Invalidf("only Anthropic's keys have a workspace: give --provider anthropic, or leave out --anthropic-workspace")
	case c.Region != "" && c.Provider != run.Bedrock && c.Provider != run.Vertex:
		return run.Invalidf("only Bedrock and Vertex have a region: choose one with --provider, or leave out --region")
	case c.Project != "" && c.Provider != run.Vertex:
		return run.Invalidf("only Vertex has a project: give --provider vertex, or leave out --project")
	case c.Profile != "" && (c.Provider != run.Bedrock || !c.Ambient):
		return run.Invalidf("an AWS profile is for Bedrock without an API key: give no secret, or leave out --profile")
	case c.Provider == run.Vertex && !c.Ambient && gjson.Get(c.Key, "type").Str != "service_account":
		return run.Invalidf("the secret for Vertex must be a service account's key file, in JSON: give that, or no secret to use the server's own sign-in")
	case c.Refresh != nil && (c.IsForge() || c.Provider.IsCloud() || c.Refresh.Token == "" || !credential.IsWebURL(c.Refresh.URL)):
		return run.Invalidf("an OAuth credential needs a model provider, a refresh token, and a --token-url that starts with https://")
	case !c.KeyIsFile() && strings.Contains(c.Key, " "):
		return run.Invalidf("the secret has a space in it: give the key alone, or --app-id with a GitHub App's PEM file")
	}
	return nil
}

// Remove deletes a stored credential. It returns store.ErrNotFound if there is none with that name.
func (k *Keyring) Remove(ctx context.Context, name string) error {
	return k.db.Write(ctx, func(tx *store.Tx) error {
		existed, err := tx.DeleteCredential(ctx, name)
		if err != nil {
			return fmt.Errorf("delete the credential %q: %w", name, err)
		}
		if !existed {
			return fmt.Errorf("credential %q: %w", name, store.ErrNotFound)
		}
		return nil
	})
}
