package keyring

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// refreshMargin is how long before its expiry an OAuth token is replaced.
	refreshMargin = 5 * time.Minute
	// refreshLease is how long one server has the sole right to refresh a credential. After a failure the lease is
	// left to run out, as long as the old token still works, which spaces the tries.
	refreshLease = 30 * time.Second
	// refreshPoll is how often a caller with no usable token checks whether another has refreshed it.
	refreshPoll = 100 * time.Millisecond
	// defaultTokenLife is assumed for a token whose endpoint does not say when it expires.
	defaultTokenLife = time.Hour
)

// Current returns the key to send to the provider now. An OAuth token that is near its expiry is refreshed first.
// A refresh token may be good for only one use, so a lease in the database lets only one caller refresh it, however
// many ask, and on however many hosts.
func (k *Keyring) Current(ctx context.Context, c credential.Credential) (string, error) {
	if c.Refresh == nil {
		return c.Key, nil
	}
	for {
		stored, row, err := k.reload(ctx, c)
		if err != nil {
			return "", err
		}
		if stored.Refresh == nil || time.Until(stored.Refresh.ExpiresAt) > refreshMargin {
			return stored.Key, nil
		}

		fresh, err := k.refresh(ctx, stored, row)
		if fresh != "" {
			return fresh, err
		}
		// Either another caller is refreshing the token, or refreshing has failed. The old token will do meanwhile.
		if stillUsable(stored) {
			return stored.Key, nil
		}
		if err != nil {
			return "", err
		}
		select {
		case <-time.After(refreshPoll):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// stillUsable reports whether an OAuth token will outlast one more try to refresh it.
func stillUsable(c credential.Credential) bool {
	return time.Until(c.Refresh.ExpiresAt) > refreshLease
}

// reload reads a credential from the store again, and returns it with its row.
func (k *Keyring) reload(ctx context.Context, c credential.Credential) (stored credential.Credential, row store.Sealed, err error) {
	rows, err := k.db.Credentials(ctx)
	if err != nil {
		return stored, row, fmt.Errorf("read the stored credentials: %w", err)
	}
	i := slices.IndexFunc(rows, func(row store.Sealed) bool { return row.Name == c.Name })
	if i < 0 {
		return stored, row, run.Failf(run.Unknown, "the credential %q has been removed: store it again with `dispatch credentials set`", c.Name)
	}
	row = rows[i]
	stored, err = Open[credential.Credential](k, row.Sealed)
	if err != nil {
		return stored, row, err
	}
	// The run goes on calling the server that it began with, which must not be sent a key that is meant for another.
	if stored.Provider != c.Provider || stored.BaseURL != c.BaseURL {
		return stored, row, run.Failf(run.Unknown, "the credential %q has been replaced by one for another server: retry the run", c.Name)
	}
	return stored, row, nil
}

// refresh gets a new token for a credential, stores it, and returns it. If another caller has the lease, it returns
// "" and no error. If the new token cannot be stored, it returns both the token and the error.
func (k *Keyring) refresh(ctx context.Context, c credential.Credential, row store.Sealed) (string, error) {
	// The old refresh token may be used up by this call, so the answer must be stored even if the caller has gone.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshLease)
	defer cancel()

	var leased bool
	err := k.db.Write(ctx, func(tx *store.Tx) (err error) {
		leased, err = tx.LeaseCredential(ctx, row, time.Now().Add(refreshLease))
		return err
	})
	if err != nil {
		return "", fmt.Errorf("take the lease to refresh the credential %q: %w", c.Name, err)
	}
	if !leased {
		return "", nil
	}

	token, err := requestToken(ctx, c)
	if err != nil {
		if !stillUsable(c) {
			// The callers that wait have no token to go on with, so the next may try at once.
			// If this write fails, the lease runs out by itself.
			_ = k.db.Write(ctx, func(tx *store.Tx) error { return tx.ReleaseCredential(ctx, row) })
		}
		return "", refreshFailure(c.Name, err)
	}

	c.Key = token.AccessToken
	c.Refresh.Token = token.RefreshToken
	c.Refresh.ExpiresAt = token.Expiry
	if token.Expiry.IsZero() {
		c.Refresh.ExpiresAt = time.Now().Add(defaultTokenLife)
	}
	sealed, err := Seal(k, c)
	if err != nil {
		return c.Key, err
	}
	err = retry.Policy{Delay: store.RetryInterval}.Do(ctx, func() error {
		return k.db.Write(ctx, func(tx *store.Tx) error { return tx.RenewCredential(ctx, row, sealed) })
	})
	return c.Key, err
}

// requestToken calls a credential's token endpoint. It takes at most half of the lease, and leaves the rest for storing the answer.
func requestToken(ctx context.Context, c credential.Credential) (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, refreshLease/2)
	defer cancel()
	config := oauth2.Config{
		ClientID: c.Refresh.ClientID,
		Endpoint: oauth2.Endpoint{TokenURL: c.Refresh.URL, AuthStyle: oauth2.AuthStyleInParams},
	}
	return config.TokenSource(ctx, &oauth2.Token{RefreshToken: c.Refresh.Token}).Token()
}

// refreshFailure turns a token endpoint's error into a run's failure. It leaves out the endpoint's own message,
// which may repeat a token.
func refreshFailure(name string, err error) error {
	family := run.TransientUpstream
	cause := "its token endpoint cannot be reached"
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		family = run.FamilyOfStatus(refused.Response.StatusCode)
		cause = fmt.Sprint("its token endpoint answered ", refused.Response.StatusCode)
	}
	remedy := "sign in again, and store it with `dispatch credentials set`"
	if family == run.TransientUpstream {
		remedy = "try again later, or check its --token-url"
	}
	failure := run.Failf(family, "the credential %q has expired, and %s: %s", name, cause, remedy)
	if family == run.Unknown {
		failure.Code = run.CodeKeyRejected
	}
	return failure
}
