// Package forgewatch notices what changes on forges, in the repos that are watched or have an open pull request of Dispatch's.
// It starts the tasks that people ask for there, and tells the workflows of pull requests to look.
//
// It polls each repo with one question, however many pull requests that has. A webhook only brings the next look
// forward, so one that is lost, late or repeated changes nothing else.
package forgewatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/pulls"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// lookBack is how far back a first poll reads, to allow for a forge whose clock is behind.
	lookBack = 10 * time.Minute
	// pollTimeout bounds the poll of one repo, so that a forge which hangs holds up no other.
	pollTimeout = 5 * time.Minute
	// maxHints is how many webhooks may wait to be acted on. Polling finds what any further ones would have said.
	maxHints = 1000
)

// Watcher watches the forges for one host. Make it with New.
type Watcher struct {
	Config
	hints chan hint
	// repos has the state of each repo that is polled. Only the polling loop uses it.
	repos map[repoKey]*repoState
}

// Config is what a Watcher works with.
type Config struct {
	DB    *store.Store
	Forge *forgeauth.Service
	Pulls *pulls.Service
	// Interval is the time between two polls.
	Interval time.Duration
	// Leads reports whether this host polls for all. It does no harm if two think so for a moment.
	Leads func(context.Context) (bool, error)
}

// New returns a watcher, which does nothing before Run.
func New(config Config) *Watcher {
	return &Watcher{Config: config, hints: make(chan hint, maxHints), repos: map[repoKey]*repoState{}}
}

// repoKey names a repo as one workspace sees it.
type repoKey struct{ workspaceID, upstream string }

func keyOf(workspaceID, upstream string) repoKey {
	return repoKey{workspaceID, strings.ToLower(upstream)}
}

// interest is what Dispatch has in one repo: a watch, open pull requests, or both.
type interest struct {
	upstream string
	watch    *pull.WatchRecord
	pulls    []pull.Record
}

// Run polls, and acts on webhooks, until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { background.Loop{Name: "polling the forges", Interval: w.Interval, Step: w.pollAll}.Run(ctx) })
	loops.Go(func() { w.followHints(ctx) })
	loops.Wait()
}

func (w *Watcher) interests(ctx context.Context) (map[repoKey]interest, error) {
	watches, err := store.Watches.Active(ctx, w.DB.Reader)
	if err != nil {
		return nil, err
	}
	active, err := store.PullRequests.Active(ctx, w.DB.Reader)
	if err != nil {
		return nil, err
	}
	interests := map[repoKey]interest{}
	for _, watch := range watches {
		interests[keyOf(watch.WorkspaceID, watch.Upstream)] = interest{upstream: watch.Upstream, watch: &watch}
	}
	for _, p := range active {
		key := keyOf(p.WorkspaceID, p.Upstream)
		found := interests[key]
		found.upstream = p.Upstream
		found.pulls = append(found.pulls, p)
		interests[key] = found
	}
	return interests, nil
}

// connect uses the owner's credentials, since what it reads reaches nobody but through a workflow with its own.
func (w *Watcher) connect(ctx context.Context, upstream string) (*forgeauth.Connection, error) {
	return w.Forge.Connect(ctx, forgeauth.Actor{UserID: run.Owner}, upstream, github.Manage)
}

// look acts on a change of an issue or a pull request.
func (w *Watcher) look(ctx context.Context, client forge.Client, in interest, update forge.Update) error {
	concerned := slices.DeleteFunc(slices.Clone(in.pulls), func(p pull.Record) bool {
		if update.IsPull {
			return p.Number != update.Number
		}
		return p.Issue != update.Number
	})
	if err := w.Pulls.Records.Look(ctx, concerned...); err != nil {
		return err
	}
	if in.watch == nil || !update.Open {
		return nil
	}
	err := w.serveRequests(ctx, client, *in.watch, update.Item)
	status := forge.Refusal(err).Status
	if status == http.StatusNotFound || status == http.StatusGone || errors.Is(err, store.ErrNotFound) {
		return nil // The item has been deleted, or the watch.
	}
	return err
}

// hint is a webhook's word that something has changed.
type hint struct {
	repo repoKey
	forge.Delivery
}

// Deliver takes a webhook for a watch. It returns store.ErrNotFound or forge.ErrBadSignature if the request is not that watch's.
func (w *Watcher) Deliver(ctx context.Context, watchID string, header http.Header, body []byte) error {
	watch, err := store.Watches.Get(ctx, w.DB.Reader, run.Readable(watchID))
	if err != nil {
		return err
	}
	secret, err := w.Pulls.Records.WebhookSecret(watch)
	if err != nil {
		return err
	}
	repo, _, err := w.Forge.Locate(ctx, watch.Upstream)
	if err != nil {
		return err
	}
	delivery, err := repo.ParseWebhook(header, body, secret)
	if errors.Is(err, forge.ErrBadSignature) {
		return err
	}
	if err != nil {
		return run.Invalidf("the webhook cannot be read: set its content type to application/json (%v)", err)
	}
	// A webhook of a whole organisation tells of other repos too.
	if strings.EqualFold(delivery.Repo, watch.Path) {
		select {
		case w.hints <- hint{repo: keyOf(watch.WorkspaceID, watch.Upstream), Delivery: delivery}:
		default:
		}
	}
	return nil
}

func (w *Watcher) followHints(ctx context.Context) {
	for {
		var batch []hint
		select {
		case <-ctx.Done():
			return
		case first := <-w.hints:
			batch = append(batch, first)
		}
		// One action of a person often makes several webhooks, which one look answers.
		for len(w.hints) > 0 {
			if next := <-w.hints; !slices.Contains(batch, next) {
				batch = append(batch, next)
			}
		}
		for _, next := range batch {
			if err := w.follow(ctx, next); err != nil && ctx.Err() == nil {
				slog.Warn("a webhook could not be acted on, so the next poll does that", "repo", next.Repo, "error", err)
			}
		}
	}
}

func (w *Watcher) follow(ctx context.Context, h hint) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	interests, err := w.interests(ctx)
	if err != nil {
		return err
	}
	in, found := interests[h.repo]
	if !found {
		return nil
	}
	if h.Item.Number == 0 {
		// Without a commit this may be a push to a base branch, which the next poll sees.
		return w.Pulls.Records.Look(ctx, slices.DeleteFunc(in.pulls, func(p pull.Record) bool { return h.Commit == "" || p.Head != h.Commit })...)
	}
	connection, err := w.connect(ctx, in.upstream)
	if err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	defer connection.Close()
	return w.look(ctx, connection, in, forge.Update{Item: h.Item, Open: true})
}
