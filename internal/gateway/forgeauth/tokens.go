package forgeauth

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/store"
)

const revokeTimeout = 10 * time.Second

// tokenRecord is what the database keeps, encrypted, of a minted token until it is revoked.
type tokenRecord struct {
	Token string `json:"token"`
	// BaseURL is kept because the stored credentials may name another GitHub server by the time of the revocation.
	BaseURL   string    `json:"baseUrl"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// mint returns a new App token that GitHub accepts, and a function that revokes it.
// A run's token is recorded before anyone gets it, so that it is revoked even if this server dies.
func (s *Service) mint(ctx context.Context, broker *github.Broker, runID string, repos []github.Repo, need github.Access) (github.Token, func(), error) {
	token, err := broker.Mint(ctx, repos, need)
	if err != nil {
		return github.Token{}, nil, err
	}
	// Now that the token exists, it must be recorded and revoked even if the caller gives up.
	uncancelled := context.WithoutCancel(ctx)
	sealed, err := keyring.Seal(s.Keys, tokenRecord{Token: token.Value, BaseURL: broker.BaseURL(), ExpiresAt: token.ExpiresAt})
	if err != nil {
		return github.Token{}, nil, fmt.Errorf("encrypt a GitHub token: %w", err)
	}
	release := func() { s.revokeOrKeep(uncancelled, sealed) }
	if runID != "" {
		err := s.DB.Write(uncancelled, func(tx *store.Tx) error { return tx.AddForgeToken(uncancelled, runID, sealed) })
		if err != nil {
			release()
			return github.Token{}, nil, fmt.Errorf("record a GitHub token: %w", err)
		}
	}
	broker.AwaitToken(ctx, token, repos[0])
	return token, release, nil
}

// ReadToken mints a read-only token for a run's agent. One token cannot span owners, so it covers the run's first repo
// on GitHub and the others of the same owner. The token is empty if there is no App or no such repo.
func (s *Service) ReadToken(ctx context.Context, r run.Run) (string, error) {
	broker, err := s.broker(ctx)
	if err != nil {
		return "", err
	}
	if !broker.HasApp() {
		return "", nil
	}
	var repos []github.Repo
	for _, remote := range r.Remotes {
		repo, hosted := broker.Repo(remote.Upstream)
		if !hosted || slices.Contains(repos, repo) {
			continue
		}
		if len(repos) == 0 || strings.EqualFold(repo.Owner, repos[0].Owner) {
			repos = append(repos, repo)
		}
	}
	if len(repos) == 0 {
		return "", nil
	}
	// The token is revoked with the run's others, when the run closes.
	token, _, err := s.mint(ctx, broker, r.ID, repos, github.Read)
	return token.Value, err
}

// Revoke revokes the tokens of a run. With an empty id, it revokes those that closed runs have left behind.
func (s *Service) Revoke(ctx context.Context, runID string) error {
	tokens, err := s.DB.ForgeTokens(ctx, runID)
	if err != nil {
		return fmt.Errorf("list the GitHub tokens to revoke: %w", err)
	}
	for _, token := range tokens {
		s.revokeOrKeep(ctx, token.Sealed)
	}
	return nil
}

// revokeOrKeep revokes a token. If that fails, its record stays, and the reconciler's next sweep tries again.
func (s *Service) revokeOrKeep(ctx context.Context, sealed string) {
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	if err := s.revoke(ctx, sealed); err != nil {
		slog.Warn("a GitHub token could not be revoked yet", "error", err)
	}
}

// revoke ends a token at GitHub, unless it has expired, and then deletes its record.
func (s *Service) revoke(ctx context.Context, sealed string) error {
	record, err := keyring.Open[tokenRecord](s.Keys, sealed)
	if err != nil {
		return fmt.Errorf("decrypt the token: %w", err)
	}
	if time.Now().Before(record.ExpiresAt) {
		broker, err := github.New(github.Config{BaseURL: record.BaseURL})
		if err != nil {
			return err
		}
		if err := broker.Revoke(ctx, record.Token); err != nil {
			return err
		}
	}
	return s.DB.Write(ctx, func(tx *store.Tx) error { return tx.DeleteForgeToken(ctx, sealed) })
}

// renewalMargin is how long before its end a token of the server's own is replaced.
const renewalMargin = 10 * time.Minute

// appGrant mints a token of the App for one action. Only the server's own work on pull requests shares one until it expires,
// since a new token for each poll would cost four requests, and make no request conditional. That token never leaves this process.
func (s *Service) appGrant(ctx context.Context, actor Actor, repo Repo, need github.Access) (grant, error) {
	owner, name, _ := strings.Cut(repo.Path, "/")
	repos := []github.Repo{{Owner: owner, Name: name}}
	if need != github.Manage || actor.RunID != "" {
		token, release, err := s.mint(ctx, repo.broker, actor.RunID, repos, need)
		return grant{token: token.Value, fromApp: true, release: release}, err
	}
	key := repo.credentialID + " " + strings.ToLower(repo.Path)
	s.mu.Lock()
	token := s.serverTokens[key]
	s.mu.Unlock()
	if time.Until(token.ExpiresAt) < renewalMargin {
		var err error
		if token, _, err = s.mint(ctx, repo.broker, "", repos, need); err != nil {
			return grant{}, err
		}
		s.mu.Lock()
		if s.serverTokens == nil {
			s.serverTokens = map[string]github.Token{}
		}
		s.serverTokens[key] = token
		s.mu.Unlock()
	}
	return grant{token: token.Value, fromApp: true}, nil
}
