package forgeauth

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/store"
)

// mint records a token before anyone gets it, so that it is revoked even if this server dies.
func (s *Service) mint(ctx context.Context, broker *github.Broker, runID string, repos []github.Repo, need github.Access) (_ string, release func(), _ error) {
	token, err := broker.Mint(ctx, repos, need)
	if err != nil {
		return "", nil, err
	}
	ctx = context.WithoutCancel(ctx)
	sealed, err := keyring.Seal(s.Keys, minted{token.Value, broker.BaseURL(), token.ExpiresAt})
	release = func() { s.revoke(ctx, sealed) }
	if err == nil && runID != "" {
		err = s.DB.Write(ctx, func(tx *store.Tx) error { return tx.AddForgeToken(ctx, runID, sealed) })
	}
	if err != nil {
		release()
		return "", nil, err
	}
	return token.Value, release, nil
}

// minted names its GitHub, since the stored credentials may name another by the time that it is revoked.
type minted struct {
	Token     string    `json:"token"`
	BaseURL   string    `json:"baseUrl"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// revoke leaves a token on record, for the next sweep, if GitHub cannot be told now.
func (s *Service) revoke(ctx context.Context, sealed string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	token, err := keyring.Open[minted](s.Keys, sealed)
	var broker *github.Broker
	if err == nil {
		broker, err = github.New(github.Config{BaseURL: token.BaseURL})
	}
	if err == nil && time.Now().Before(token.ExpiresAt) {
		err = broker.Revoke(ctx, token.Token)
	}
	if err == nil {
		err = s.DB.Write(ctx, func(tx *store.Tx) error { return tx.DeleteForgeToken(ctx, sealed) })
	}
	if err != nil {
		slog.Warn("a GitHub token could not be revoked yet", "error", err)
	}
}

// Revoke ends the tokens of a run or, with no id, those that closed runs have left.
func (s *Service) Revoke(ctx context.Context, runID string) error {
	tokens, err := s.DB.ForgeTokens(ctx, runID)
	for _, token := range tokens {
		s.revoke(ctx, token.Sealed)
	}
	return err
}

// ReadToken mints a run's read-only token, for those of its repos that share an owner with the first on GitHub.
// It is empty without an App.
func (s *Service) ReadToken(ctx context.Context, r run.Run) (token string, err error) {
	broker, err := s.broker(ctx)
	if err != nil || !broker.HasApp() {
		return "", err
	}
	var repos []github.Repo
	for _, remote := range r.Remotes {
		if repo, ok := broker.Repo(remote.Upstream); ok && (len(repos) == 0 || strings.EqualFold(repo.Owner, repos[0].Owner)) && !slices.Contains(repos, repo) {
			repos = append(repos, repo)
		}
	}
	if len(repos) == 0 {
		return "", nil
	}
	token, _, err = s.mint(ctx, broker, r.ID, repos, github.Read)
	return token, err
}
