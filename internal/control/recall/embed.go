package recall

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/embedding"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/store"
)

// maxRetryInterval is the longest pause during an outage.
const maxRetryInterval = time.Minute

// Run embeds new messages and memories until ctx ends. Without an Embedder it returns at once.
// Progress is stored for each model, so a new one starts over, with the newest MaxVectors entries of each scope.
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

// catchUp gives each scope one batch in turn, so that a long backlog holds up no other.
func (s Service) catchUp(ctx context.Context) error {
	for {
		backlogs, err := s.DB.Backlogs(ctx, s.Embedder.Model)
		if err != nil || len(backlogs) == 0 {
			return err
		}
		for _, backlog := range backlogs {
			if err := s.embedBatch(ctx, backlog); err != nil {
				return err
			}
		}
	}
}

func (s Service) embedBatch(ctx context.Context, backlog store.Backlog) error {
	after := max(backlog.Done, backlog.Last-MaxVectors)
	through := min(after+embedding.BatchSize, backlog.Last)
	entries, err := s.DB.Entries(ctx, backlog.Scope, after, through)
	if err != nil {
		return err
	}
	vectors, err := s.embed(ctx, slices.DeleteFunc(entries, func(e store.Entry) bool { return e.Unlisted }))
	if err != nil {
		return err
	}
	return s.DB.Write(ctx, func(tx *store.Tx) error {
		return tx.PutVectors(ctx, backlog.Scope, s.Embedder.Model, through, vectors)
	})
}

// embed leaves out a text that a working endpoint refuses, so that it cannot block those after it.
func (s Service) embed(ctx context.Context, entries []store.Entry) ([]store.Vector, error) {
	vectors, err := s.request(ctx, entries)
	if err == nil {
		return vectors, nil
	}
	for entry := range slices.Chunk(entries, 1) {
		vector, refusal := s.request(ctx, entry)
		if refusal != nil {
			if _, err := s.Embedder.Embed(ctx, unrelated[:1]); err != nil {
				return nil, err
			}
			// The endpoint may just have come back.
			vector, refusal = s.request(ctx, entry)
		}
		if refusal != nil {
			slog.WarnContext(ctx, "the embedding endpoint refused a text, which will be found by its words alone", "error", refusal)
		}
		vectors = append(vectors, vector...)
	}
	return vectors, nil
}

func (s Service) request(ctx context.Context, entries []store.Entry) ([]store.Vector, error) {
	texts := make([]string, len(entries))
	for i, entry := range entries {
		texts[i] = entry.Text
	}
	embedded, err := s.Embedder.Embed(ctx, texts)
	var vectors []store.Vector
	for i, vector := range embedded {
		vectors = append(vectors, store.Vector{Seq: entries[i].Seq, Encoded: vector.Encode()})
	}
	return vectors, err
}
