package forgewatch

import (
	"context"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Add has a workspace watch a repo, or changes the settings with which it does. It returns the watch and the secret of its webhook.
// Nothing that happened on the forge before starts any work.
func (w *Watcher) Add(ctx context.Context, workspace team.Workspace, settings pull.WatchSettings) (pull.Watch, string, error) {
	if err := settings.Complete(); err != nil {
		return pull.Watch{}, "", err
	}
	sources, err := runs.Sources(workspace, run.Request{Repos: []run.Source{{Location: settings.Repo}}})
	if err != nil {
		return pull.Watch{}, "", err
	}
	upstream, err := gitgate.Upstream(ctx, sources[0].Location)
	if err != nil {
		return pull.Watch{}, "", err
	}
	if upstream == "" {
		return pull.Watch{}, "", run.Invalidf("%s has no remote to watch: add one, or name the repo by its URL", settings.Repo)
	}
	connection, err := w.connect(ctx, upstream)
	if err != nil {
		return pull.Watch{}, "", explain(err, upstream)
	}
	defer connection.Close()

	watch := pull.Watch{WorkspaceID: workspace.ID, WatchSettings: settings, Path: connection.Where.Path, Upstream: connection.Where.CloneURL()}
	watch.ID = run.DerivedID(workspace.ID, "watch", strings.ToLower(watch.Upstream))
	// Work starts from the forge, and not from a checkout, which may be out of date or have commits that are not for others to see.
	if sources[0].Name == "" || source.IsLocal(sources[0].Location) {
		watch.Repo = watch.Upstream
	}

	// The two clocks may differ. So polling begins a little in the past, and the requests that are there already are set aside.
	since := time.Now().Add(-lookBack).UTC()
	updates, err := connection.Updated(ctx, since)
	if err != nil {
		return watch, "", explain(err, watch.Path)
	}
	var earlier []string
	for _, update := range updates {
		if !update.Open {
			continue
		}
		requests, err := requestsOn(ctx, connection, pull.WatchRecord{Watch: watch, Since: since}, update.Item)
		if err != nil {
			return watch, "", explain(err, watch.Path)
		}
		for _, asked := range requests {
			earlier = append(earlier, asked.key)
		}
	}
	return w.Pulls.Records.PutWatch(ctx, watch, since, earlier)
}

// explain adds the remedy to a forge's refusal.
func explain(err error, repo string) error {
	if forge.Refusal(err).Status == 0 {
		return err
	}
	return run.Invalidf("the server's token cannot read the issues of %s: check the repo's name, and the token's access (%v)", repo, err)
}
