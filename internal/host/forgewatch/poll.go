package forgewatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
)

// repoState is what the polls of one repo have seen. A restart loses it, and then looks at everything once more.
type repoState struct {
	// since is the time from which changes are asked for. It stays the same while nothing changes, so that the request is conditional.
	since time.Time
	seen  map[forge.Item]sighting
	// bases has the commit of each branch that a pull request is to be merged into.
	bases map[string]sighting
	// notBefore is when the forge's rate limit ends.
	notBefore time.Time
}

// sighting is one version of something, with the number of polls that have acted on it.
//
// Each version is acted on by two polls. A forge may count whole seconds, so that a second change hides behind the
// time of the first, and it works conflicts out only some time after a push.
type sighting struct {
	version string
	looks   int
}

// isDue reports whether a poll that finds this version must act on it.
func (s sighting) isDue(version string) bool { return s.version != version || s.looks < 2 }

// after returns the sighting once a poll has acted on a version.
func (s sighting) after(version string) sighting {
	if s.version != version {
		return sighting{version: version, looks: 1}
	}
	return sighting{version: version, looks: s.looks + 1}
}

func (w *Watcher) pollAll(ctx context.Context) error {
	interests, err := w.interests(ctx)
	if err != nil {
		return err
	}
	if len(interests) > 0 {
		leads, err := w.Leads(ctx)
		if err != nil {
			return err
		}
		if !leads {
			clear(interests)
		}
	}
	maps.DeleteFunc(w.repos, func(key repoKey, _ *repoState) bool {
		_, kept := interests[key]
		return !kept
	})
	var failures []error
	for key, in := range interests {
		state := w.repos[key]
		if state == nil {
			state = &repoState{since: time.Now().Add(-lookBack), seen: map[forge.Item]sighting{}, bases: map[string]sighting{}}
			if in.watch != nil {
				state.since = in.watch.Cursor
			}
			w.repos[key] = state
		}
		if time.Now().Before(state.notBefore) {
			continue
		}
		problem := ""
		if err := w.poll(ctx, in, state); err != nil {
			if limited, ok := errors.AsType[*forge.Error](err); ok {
				state.notBefore = limited.RetryAt
			}
			problem = run.Headline(forgeauth.ExplainRefusal(err).Error(), 400)
			failures = append(failures, fmt.Errorf("%s: %w", in.upstream, err))
		}
		if in.watch != nil && ctx.Err() == nil {
			failures = append(failures, w.Pulls.Records.NotePoll(ctx, *in.watch, state.since, problem))
		}
	}
	return errors.Join(failures...)
}

// poll acts on what has changed in one repo. An item that cannot be read holds up no other, and is read again by the next poll.
func (w *Watcher) poll(ctx context.Context, in interest, state *repoState) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	connection, err := w.connect(ctx, in.upstream)
	if err != nil {
		return err
	}
	defer connection.Close()
	updates, err := connection.Updated(ctx, state.since)
	if err != nil {
		return fmt.Errorf("ask what has changed: %w", err)
	}

	var failure error
	seen := map[forge.Item]sighting{}
	// The next poll begins with the oldest change that is not settled, or else with the newest.
	var newest time.Time
	var unsettled []time.Time
	for _, update := range updates {
		version := update.UpdatedAt.UTC().String()
		sighted := state.seen[update.Item]
		if sighted.isDue(version) && !isRateLimit(failure) {
			if err := w.look(ctx, connection, in, update); err != nil {
				failure = err
			} else {
				sighted = sighted.after(version)
			}
		}
		seen[update.Item] = sighted
		if sighted.isDue(version) {
			unsettled = append(unsettled, update.UpdatedAt)
		} else if update.UpdatedAt.After(newest) {
			newest = update.UpdatedAt
		}
	}
	state.seen = seen
	if len(unsettled) > 0 {
		newest = slices.MinFunc(unsettled, time.Time.Compare)
	}
	if newest.After(state.since) {
		state.since = newest.UTC()
	}
	if failure != nil {
		return failure
	}
	return w.pollBases(ctx, connection, in.pulls, state)
}

func isRateLimit(err error) bool {
	limited, ok := errors.AsType[*forge.Error](err)
	return ok && !limited.RetryAt.IsZero()
}

// pollBases has the pull requests look whose base branch has moved, since that changes nothing else that can be polled.
// The first poll after a restart thus has all of them look, for whatever they missed meanwhile.
func (w *Watcher) pollBases(ctx context.Context, client forge.Client, records []pull.Record, state *repoState) error {
	byBase := map[string][]pull.Record{}
	for _, p := range records {
		if p.Number != 0 && !p.Review {
			byBase[p.Base] = append(byBase[p.Base], p)
		}
	}
	for base, concerned := range byBase {
		commit, err := client.BranchHead(ctx, base)
		if err != nil {
			return fmt.Errorf("read the branch %s: %w", base, err)
		}
		if !state.bases[base].isDue(commit) {
			continue
		}
		if err := w.Pulls.Records.Look(ctx, concerned...); err != nil {
			return err
		}
		state.bases[base] = state.bases[base].after(commit)
	}
	return nil
}
