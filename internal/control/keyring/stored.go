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
	// refreshMargin is how long before its expiry a token is replaced.
	refreshMargin = 5 * time.Minute
	// refreshLease is how long one server has the sole right to refresh a credential. It is also the pause
	// after a failure, as long as the old token serves.
	refreshLease = 30 * time.Second
)

// Put stores a credential, in place of any of that name.
func (k *Keyring) Put(ctx context.Context, c credential.Credential) error {
	sealed, err := Seal(k, c)
	if err != nil {
		return err
	}
	return k.db.Write(ctx, func(tx *store.Tx) error { return tx.PutCredential(ctx, c.Name, sealed) })
}

// Stored returns the installation's credentials, by name.
func (k *Keyring) Stored(ctx context.Context, db store.Reader) (credential.Set, error) {
	rows, err := db.Credentials(ctx)
	set := make(credential.Set, len(rows))
	for i, row := range rows {
		var failure error
		if set[i], failure = Open[credential.Credential](k, row.Sealed); failure != nil {
			return nil, run.Invalidf("the credential %q: %v", row.Name, failure)
		}
	}
	return set, err
}

// Current returns the key to send now. An OAuth token near its expiry is refreshed first: once, however many ask on however many hosts.
func (k *Keyring) Current(ctx context.Context, c credential.Credential) (string, error) {
	for c.Refresh != nil {
		rows, err := k.db.Credentials(ctx)
		if err != nil {
			return "", err
		}
		i := slices.IndexFunc(rows, func(row store.Sealed) bool { return row.Name == c.Name })
		if i < 0 {
			return "", run.Failf(run.Unknown, "the credential %q has been removed: store it again with `dispatch credentials set`", c.Name)
		}
		stored, err := Open[credential.Credential](k, rows[i].Sealed)
		if err != nil {
			return "", err
		}
		// The caller sends the key where the credential led when its run began.
		if stored.Provider != c.Provider || stored.BaseURL != c.BaseURL {
			return "", run.Failf(run.Unknown, "the credential %q has been replaced by one for another server: retry the run", c.Name)
		}
		if c = stored; c.Refresh == nil || time.Until(c.Refresh.ExpiresAt) > refreshMargin {
			break
		}
		fresh, err := k.refresh(ctx, c, rows[i])
		if fresh != "" {
			return fresh, err
		}
		if time.Until(c.Refresh.ExpiresAt) > refreshLease {
			break // the old token serves while another refreshes, or while refreshing fails
		}
		if err != nil {
			return "", err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	return c.Key, nil
}

// refresh returns nothing if somebody else has the lease.
func (k *Keyring) refresh(ctx context.Context, c credential.Credential, row store.Sealed) (string, error) {
	// A refresh token may be good for one use only, so the answer is stored even if the caller has gone.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshLease)
	defer cancel()
	var leased bool
	err := k.db.Write(ctx, func(tx *store.Tx) (err error) {
		leased, err = tx.LeaseCredential(ctx, row, time.Now().Add(refreshLease))
		return err
	})
	if err != nil || !leased {
		return "", err
	}
	call, cancel := context.WithTimeout(ctx, refreshLease/2)
	defer cancel()
	config := oauth2.Config{ClientID: c.Refresh.ClientID, Endpoint: oauth2.Endpoint{TokenURL: c.Refresh.URL, AuthStyle: oauth2.AuthStyleInParams}}
	token, err := config.TokenSource(call, &oauth2.Token{RefreshToken: c.Refresh.Token}).Token()
	if err != nil {
		if time.Until(c.Refresh.ExpiresAt) <= refreshLease {
			// Those who wait have no token to go on with. If this fails, the lease runs out by itself.
			_ = k.db.Write(ctx, func(tx *store.Tx) error { return tx.ReleaseCredential(ctx, row) })
		}
		return "", refreshFailure(c.Name, err)
	}
	if c.Key, c.Refresh.Token, c.Refresh.ExpiresAt = token.AccessToken, token.RefreshToken, token.Expiry; token.Expiry.IsZero() {
		c.Refresh.ExpiresAt = time.Now().Add(time.Hour)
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

// refreshFailure leaves out the endpoint's own words, which may repeat a token.
func refreshFailure(name string, err error) error {
	family, cause := run.TransientUpstream, "its token endpoint cannot be reached"
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		family, cause = run.FamilyOfStatus(refused.Response.StatusCode), fmt.Sprint("its token endpoint answered ", refused.Response.StatusCode)
	}
	remedy := "sign in again, and store it with `dispatch credentials set`"
	if family == run.TransientUpstream {
		remedy = "try again later, or check its --token-url"
	}
	return run.Failf(family, "the credential %q has expired, and %s: %s", name, cause, remedy)
}
