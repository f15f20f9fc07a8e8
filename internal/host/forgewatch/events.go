package forgewatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/digest"
	"github.com/dispatch/dispatch/internal/host/pulls"
	"github.com/dispatch/dispatch/internal/store"
)

// request is something that a person did on the forge which asks Dispatch for work or for a review.
type request struct {
	// key is the same each time that the forge is read.
	key   string
	login string
	ask   pull.Ask
}

// requestsOn returns the requests on an issue or a pull request that is open, from the time since on.
func requestsOn(ctx context.Context, client forge.Client, watch pull.WatchRecord, item forge.Item) ([]request, error) {
	issue, err := client.Issue(ctx, item)
	if err != nil {
		return nil, fmt.Errorf("read #%d: %w", item.Number, err)
	}
	if !issue.Open {
		return nil, nil
	}
	events, err := client.Events(ctx, issue.Item)
	if err != nil {
		return nil, fmt.Errorf("read the events of #%d: %w", item.Number, err)
	}
	comments, err := client.Comments(ctx, issue.Item)
	if err != nil {
		return nil, fmt.Errorf("read the comments on #%d: %w", item.Number, err)
	}
	return requestsIn(watch, issue, events, comments), nil
}

func requestsIn(watch pull.WatchRecord, issue forge.Issue, events []forge.Event, comments []forge.Comment) []request {
	var requests []request
	keyOf := func(id string) string { return fmt.Sprint(issue.Number, " ", issue.IsPull, " ", id) }
	add := func(key, login string, ask pull.Ask, at time.Time) {
		if ask != pull.AsksNothing && !at.Before(watch.Since) {
			requests = append(requests, request{key: key, login: login, ask: ask})
		}
	}
	add(keyOf("opening"), issue.Author, watch.AskOf(issue.Body), issue.CreatedAt)
	for _, event := range events {
		add(keyOf("event "+event.ID), event.Actor, askOf(watch.WatchSettings, issue, event), event.CreatedAt)
	}
	for _, comment := range comments {
		add(pulls.CommentKey(issue.Item, comment.ID), comment.Author, watch.AskOf(comment.Body), comment.CreatedAt)
	}
	return requests
}

// askOf says what a label, an assignment or a request for a review asks. One that has been taken back asks nothing.
func askOf(settings pull.WatchSettings, issue forge.Issue, event forge.Event) pull.Ask {
	isSubject := func(name string) bool { return strings.EqualFold(name, event.Subject) }
	labeled := event.Kind == forge.Labeled && slices.ContainsFunc(issue.Labels, isSubject)
	assigned := event.Kind == forge.Assigned && settings.IsHandle(event.Subject) && slices.ContainsFunc(issue.Assignees, isSubject)
	switch {
	case !issue.IsPull && (assigned || (labeled && isSubject(settings.Label))):
		return pull.AsksForWork
	case issue.IsPull && labeled && isSubject(settings.ReviewLabel):
		return pull.AsksForReview
	case issue.IsPull && event.Kind == forge.ReviewRequested && settings.IsHandle(event.Subject):
		return pull.AsksForReview
	}
	return pull.AsksNothing
}

// serveRequests starts what people with write access have newly asked for on an item. Each request is dealt with once.
func (w *Watcher) serveRequests(ctx context.Context, client forge.Client, watch pull.WatchRecord, item forge.Item) error {
	requests, err := requestsOn(ctx, client, watch, item)
	if err != nil {
		return err
	}
	reader := digest.NewReader(client)
	for _, asked := range requests {
		handled, err := w.DB.HasWatchEvent(ctx, watch.ID, asked.key)
		if err != nil {
			return err
		}
		if handled {
			continue
		}
		trusted, err := reader.Trusts(ctx, asked.login)
		if err != nil {
			return err
		}
		if !trusted {
			err = w.Pulls.Records.Ignore(ctx, watch.Watch, asked.key, "")
		} else if err = w.Pulls.BeginWatched(ctx, watch.Watch, asked.key, asked.login, item, asked.ask); run.IsInvalid(err) || errors.Is(err, store.ErrNotFound) {
			refusal := fmt.Sprintf("What %s asked for on %s#%d was not started: %v", run.Headline(asked.login, 60), watch.Path, item.Number, err)
			err = w.Pulls.Records.Ignore(ctx, watch.Watch, asked.key, refusal)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
