package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/store"
)

// publishWait is how long the request for a pull request waits for its push.
const publishWait = 5 * time.Minute

func (s *server) openPullRequest(ctx context.Context, in *withBody[api.NewPullRequest]) (pull.PullRequest, error) {
	if in.Body.Run == "" {
		return pull.PullRequest{}, run.Invalidf("name the run whose work the pull request is for")
	}
	found, err := s.findRun(ctx, in.user, in.Body.Run)
	if err != nil {
		return pull.PullRequest{}, err
	}
	if !in.user.answersFor(found) {
		return pull.PullRequest{}, forbiddenError("only the user for whom a run acts, or the server's owner, may publish its work: ask one of them")
	}
	opened, err := s.Pulls.Open(ctx, found, in.Body.Options, in.user.caller(in.Body.Caller))
	if err != nil {
		return pull.PullRequest{}, err
	}
	opened, err = s.Pulls.AwaitPublished(ctx, opened, publishWait)
	return opened.PullRequest, err
}

func (s *server) listPullRequests(ctx context.Context, in *InWorkspace) ([]pull.PullRequest, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	return s.Pulls.Records.List(ctx, s.view(in.user), workspace.ID)
}

// findPullRequest finds a pull request by its number on the forge, by its space's name, or by the start of its id.
func (s *server) findPullRequest(ctx context.Context, in *OnRecord) (pull.Record, error) {
	all, err := listRecords(ctx, s, store.PullRequests, &in.InWorkspace)
	if err != nil {
		return pull.Record{}, err
	}
	number, _ := strconv.Atoi(strings.TrimPrefix(in.ID, "#"))
	var matches []pull.Record
	for _, p := range all {
		named := (number != 0 && p.Number == number && !p.Review) || strings.EqualFold(p.SpaceName, in.ID)
		if named && (len(matches) == 0 || p.Upstream != matches[0].Upstream) {
			matches = append(matches, p)
		}
	}
	if len(matches) > 1 {
		return pull.Record{}, run.Invalidf("%s names pull requests in several repos: give the id that `dispatch pr ls` shows", in.ID)
	}
	if len(matches) == 0 {
		found, err := findRecord(ctx, s, store.PullRequests, in)
		if err != nil {
			return found, err
		}
		matches = append(matches, found)
	}
	return s.Pulls.Records.Get(ctx, matches[0].ID)
}

func (s *server) getPullRequest(ctx context.Context, in *OnRecord) (pull.PullRequest, error) {
	found, err := s.findPullRequest(ctx, in)
	return found.PullRequest, err
}

func (s *server) resumePullRequest(ctx context.Context, in *recordWithBody[api.PullRequestTerms]) (pull.PullRequest, error) {
	found, err := s.findPullRequest(ctx, &in.OnRecord)
	if err != nil {
		return pull.PullRequest{}, err
	}
	// The limits of a watch's pull request are the owner's.
	if !in.user.isOwner() && (in.user.ID != found.UserID || found.WatchID != "") {
		return pull.PullRequest{}, forbiddenError("only the user who opened a pull request, or the server's owner, may resume it: ask one of them")
	}
	resumed, err := s.Pulls.Records.Resume(ctx, found, in.Body.Terms, in.user.caller(in.Body.Caller))
	return resumed.PullRequest, err
}

func (s *server) stopPullRequest(ctx context.Context, in *OnRecord) (pull.PullRequest, error) {
	found, err := s.findPullRequest(ctx, in)
	if err != nil {
		return pull.PullRequest{}, err
	}
	stopped, err := s.Pulls.Records.Stop(ctx, found, in.user.Name)
	return stopped.PullRequest, err
}

const (
	// webhookPath, followed by a watch's id, is where its forge posts. That is outside /v1, since the signature stands in for a token.
	webhookPath = "/hooks/"
	// maxWebhookBytes is the most that GitHub sends.
	maxWebhookBytes = 25 << 20
)

func (s *server) putWatch(ctx context.Context, in *workspaceWithBody[pull.WatchSettings]) (api.NewWatch, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return api.NewWatch{}, err
	}
	watch, secret, err := s.Watcher.Add(ctx, workspace, in.Body)
	return api.NewWatch{Watch: watch, WebhookPath: webhookPath + watch.ID, WebhookSecret: secret}, err
}

// listWatches shows a member only the watches of linked repos, since they may have no right to know of any other.
func (s *server) listWatches(ctx context.Context, in *InWorkspace) ([]pull.Watch, error) {
	records, err := listRecords(ctx, s, store.Watches, in)
	var watches []pull.Watch
	for _, record := range records {
		if in.user.isOwner() || record.Repo != record.Upstream {
			watches = append(watches, record.Watch)
		}
	}
	return watches, err
}

type deleteWatchInput struct {
	InWorkspace
	Name string `path:"name" doc:"The repo, as in acme/app, or the watch's id."`
}

func (s *server) deleteWatch(ctx context.Context, in *deleteWatchInput) (pull.Watch, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return pull.Watch{}, err
	}
	return s.Pulls.Records.DeleteWatch(ctx, workspace.ID, in.Name)
}

// takeWebhook answers in the same way for a watch that does not exist and for a wrong signature.
func (s *server) takeWebhook(w http.ResponseWriter, r *http.Request) {
	_, err := store.Watches.Get(r.Context(), s.DB.Reader, run.Readable(r.PathValue("watch")))
	if err == nil {
		var body []byte
		if body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxWebhookBytes)); err != nil {
			err = run.Invalidf("the webhook's body cannot be read: %v", err)
		} else {
			err = s.Watcher.Deliver(r.Context(), r.PathValue("watch"), r.Header, body)
		}
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, forge.ErrBadSignature) {
		err = forbiddenError("no watch has this address and secret: `dispatch watch add` prints both")
	}
	if err != nil {
		writeError(w, r, err)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}
