package recall

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/embedding"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/store"
)

// maxRetryInterval is the longest wait between two tries while the embedding endpoint is down.
const maxRetryInterval = time.Minute

// Run embeds new messages and memories until ctx ends. Without an Embedder it returns at once.
// Progress is stored for each model. After a change of model, the newest MaxVectors entries of each scope are embedded again.
func (s Service) Run(ctx context.Context) {
	if s.Embedder == nil {
		return
	}
	indexed, stop := s.DB.Watch(store.Indexed)
	defer stop()
	// New entries do not cut these waits short, so a busy server does not hammer an endpoint that is down.
	policy := retry.Policy{
		Delay:    store.RetryInterval,
		MaxDelay: maxRetryInterval,
		OnRetry: func(err error, _ int, wait time.Duration) {
			slog.WarnContext(ctx, "new messages and memories are not embedded yet", "error", err, "retryIn", wait)
		},
	}
	background.Loop{
		Name: "embedding messages and memories",
		Wake: indexed,
		Step: func(ctx context.Context) error {
			return policy.Do(ctx, func() error { return s.catchUp(ctx) })
		},
	}.Run(ctx)
}

// catchUp embeds all the entries that have no embedding yet. The scopes take turns, one batch at a time, so that a
// long backlog in one does not hold up the others.
func (s Service) catchUp(ctx context.Context) error {
	for {
		backlogs, err := s.DB.Backlogs(ctx, s.Embedder.Model)
		if err != nil {
			return fmt.Errorf("find the entries to embed: %w", err)
		}
		if len(backlogs) == 0 {
			return nil
		}
		for _, backlog := range backlogs {
			if err := s.embedBatch(ctx, backlog); err != nil {
				return err
			}
		}
	}
}

// embedBatch embeds and stores the next batch of one scope's backlog. It skips entries that are too old to be searched by meaning.
func (s Service) embedBatch(ctx context.Context, backlog store.Backlog) error {
	after := max(backlog.Done, backlog.Last-MaxVectors)
	through := min(after+embedding.BatchSize, backlog.Last)
	entries, err := s.DB.Entries(ctx, backlog.Scope, after, through)
	if err != nil {
		return err
	}
	listed := slices.DeleteFunc(entries, func(entry store.Entry) bool { return entry.Unlisted })
	vectors, err := s.embedSkippingRefused(ctx, listed)
	if err != nil {
		return err
	}
	return s.DB.Write(ctx, func(tx *store.Tx) error {
		return tx.PutVectors(ctx, backlog.Scope, s.Embedder.Model, through, vectors)
	})
}

// embedSkippingRefused embeds entries in one request if it can, and otherwise one by one. It leaves out a text that
// a working endpoint refuses, so that one such text cannot block all those after it.
func (s Service) embedSkippingRefused(ctx context.Context, entries []store.Entry) ([]store.Vector, error) {
	if vectors, err := s.embed(ctx, entries); err == nil {
		return vectors, nil
	}
	var vectors []store.Vector
	for single := range slices.Chunk(entries, 1) {
		embedded, err := s.embed(ctx, single)
		if err != nil {
			// A harmless text shows whether the endpoint is down, or refuses just this one.
			if _, err := s.Embedder.Embed(ctx, unrelated[:1]); err != nil {
				return nil, err
			}
			// It works now, but may have been down a moment ago.
			embedded, err = s.embed(ctx, single)
		}
		if err != nil {
			slog.WarnContext(ctx, "the embedding endpoint refused a text, which will be found by its words alone", "error", err)
			continue
		}
		vectors = append(vectors, embedded...)
	}
	return vectors, nil
}

// embed embeds entries in one request.
func (s Service) embed(ctx context.Context, entries []store.Entry) ([]store.Vector, error) {
	texts := make([]string, len(entries))
	for i, entry := range entries {
		texts[i] = entry.Text
	}
	embedded, err := s.Embedder.Embed(ctx, texts)
	if err != nil {
		return nil, err
	}
	var vectors []store.Vector
	for i, vector := range embedded {
		vectors = append(vectors, store.Vector{Seq: entries[i].Seq, Encoded: vector.Encode()})
	}
	return vectors, nil
}
