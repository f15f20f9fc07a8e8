package pullrequests

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// PutWatch stores a watch, and returns it with the secret of its webhook. If the workspace watches that repo already,
// only the settings change. Otherwise nothing counts that happened before since, or that is among the earlier events.
func (s *Service) PutWatch(ctx context.Context, watch pull.Watch, since time.Time, earlier []string) (pull.Watch, string, error) {
	if err := s.resolveNames(ctx, &watch); err != nil {
		return watch, "", err
	}
	var record pull.WatchRecord
	err := s.db.Write(ctx, func(tx *store.Tx) (err error) {
		record, err = store.Watches.Lock(ctx, tx, watch.ID)
		if errors.Is(err, store.ErrNotFound) {
			record = pull.WatchRecord{Since: since, Cursor: since}
			if record.SealedSecret, err = keyring.Seal(s.runs.Keys, rand.Text()); err != nil {
				return fmt.Errorf("encrypt the webhook's secret: %w", err)
			}
			err = addEvents(ctx, tx, watch.ID, earlier)
		}
		if err != nil {
			return err
		}
		record.Watch = watch
		return store.Watches.Put(ctx, tx, record)
	})
	if err != nil {
		return watch, "", err
	}
	secret, err := s.WebhookSecret(record)
	return watch, secret, err
}

// WebhookSecret decrypts the secret with which the forge signs a watch's webhook.
func (s *Service) WebhookSecret(watch pull.WatchRecord) (string, error) {
	return keyring.Open[string](s.runs.Keys, watch.SealedSecret)
}

// resolveNames checks the agent that a watch names, and replaces the names of its users with their ids.
func (s *Service) resolveNames(ctx context.Context, watch *pull.Watch) error {
	if watch.Agent != "" {
		if _, err := runs.FindAgent(ctx, s.db.Reader, watch.WorkspaceID, watch.Agent); err != nil {
			return err
		}
	}
	users := map[string]string{}
	for login, name := range watch.Users {
		userID := run.Owner
		if !strings.EqualFold(name, run.Owner) {
			member, err := s.db.Member(ctx, name)
			if errors.Is(err, store.ErrNotFound) {
				return run.Invalidf("there is no user %q: name one that `dispatch users ls` shows, or owner", run.Headline(name, 60))
			}
			if err != nil {
				return err
			}
			userID = member.ID
		}
		users[strings.ToLower(strings.TrimPrefix(login, "@"))] = userID
	}
	watch.Users = users
	return nil
}

func addEvents(ctx context.Context, tx *store.Tx, watchID string, events []string) error {
	for _, event := range events {
		if _, err := tx.AddWatchEvent(ctx, watchID, event); err != nil {
			return err
		}
	}
	return nil
}

// Ignore records that an event in a watched repo starts nothing. If it should have, refusal says why it does not, and becomes an incident.
func (s *Service) Ignore(ctx context.Context, watch pull.Watch, event, refusal string) error {
	return s.db.Write(ctx, func(tx *store.Tx) error {
		// A look that began before the watch was deleted must leave nothing behind.
		if _, err := store.Watches.Lock(ctx, tx, watch.ID); err != nil {
			return err
		}
		added, err := tx.AddWatchEvent(ctx, watch.ID, event)
		if err != nil || !added || refusal == "" {
			return err
		}
		incident := automation.Incident{ID: run.DerivedID(watch.ID, event), WorkspaceID: watch.WorkspaceID, Kind: automation.WakeFailed, Text: refusal}
		return tx.AddIncident(ctx, incident, false)
	})
}

// NotePoll records how far a watch's forge has been read, and what went wrong if anything did.
func (s *Service) NotePoll(ctx context.Context, watch pull.WatchRecord, cursor time.Time, problem string) error {
	if cursor.Equal(watch.Cursor) && problem == watch.Problem {
		return nil
	}
	return s.db.Write(ctx, func(tx *store.Tx) error {
		locked, err := store.Watches.Lock(ctx, tx, watch.ID)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		locked.Cursor = cursor
		locked.Problem = problem
		return store.Watches.Put(ctx, tx, locked)
	})
}

// DeleteWatch ends a watch, which is named by its repo's path, by its repo as it was given, or by the start of its id.
// The pull requests that it has begun are not merged from then on.
func (s *Service) DeleteWatch(ctx context.Context, workspaceID, name string) (pull.Watch, error) {
	watches, err := store.Watches.List(ctx, s.db.Reader, workspaceID)
	if err != nil {
		return pull.Watch{}, err
	}
	var matches []pull.WatchRecord
	for _, watch := range watches {
		named := strings.EqualFold(watch.Path, name) || strings.EqualFold(watch.Repo, name) || strings.EqualFold(watch.Upstream, name)
		if named || name == watch.ID || name == run.ShortID(watch.ID) {
			matches = append(matches, watch)
		}
	}
	if len(matches) == 0 {
		return pull.Watch{}, fmt.Errorf("watch %q: %w", name, store.ErrNotFound)
	}
	if len(matches) > 1 {
		return pull.Watch{}, run.Invalidf("%s is watched on several forges: give the watch's id", name)
	}
	return matches[0].Watch, s.db.Write(ctx, func(tx *store.Tx) error { return tx.DeleteWatch(ctx, matches[0]) })
}
