package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/tool"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
	"github.com/dispatch/dispatch/internal/platform/retry"
)

// maxRetryAfter is the longest that the agent itself waits to retry. For a longer wait it fails
// the turn, and the workflow retries the run on a durable timer.
const maxRetryAfter = time.Minute

// codeOverflow is the Failure code of a request that does not fit the model's context.
const codeOverflow = "contextOverflow"

// request gets one complete reply, and retries transient errors. It returns errRefused if the model declines,
// and a *run.Failure if the provider keeps failing. If shown is set, the reply is streamed to the driver.
func (a *agent) request(ctx context.Context, req modelapi.Request, shown bool) (modelapi.Reply, error) {
	policy := tool.RetryPolicy(a.backoff)
	policy.Retryable = func(err error) bool {
		failed, ok := errors.AsType[*modelapi.Error](err)
		return ok && failed.Retry && failed.After <= maxRetryAfter
	}
	// The policy calls the next two functions only with errors that it found retryable.
	policy.MinDelay = func(err error) time.Duration {
		failed, _ := errors.AsType[*modelapi.Error](err)
		return failed.After
	}
	policy.OnRetry = func(err error, failures int, wait time.Duration) {
		failed, _ := errors.AsType[*modelapi.Error](err)
		a.event(run.Debug("retry", "%s; try %d of %d in %s", failed.Message, failures+1, policy.MaxTries, wait.Round(time.Millisecond)))
	}
	reply, err := retry.Value(ctx, policy, func() (modelapi.Reply, error) { return a.requestAdapting(ctx, &req, shown) })

	failed, ok := errors.AsType[*modelapi.Error](err)
	if !ok {
		return reply, err
	}
	if failed.After > 0 && failed.Family == run.TransientUpstream {
		failed.RetryAt = time.Now().Add(failed.After)
	}
	return reply, &failed.Failure
}

// requestAdapting makes one try of a request. If the provider rejects a part that can be left out or changed,
// it sends the adapted request at once, which does not count as another try.
func (a *agent) requestAdapting(ctx context.Context, req *modelapi.Request, shown bool) (modelapi.Reply, error) {
	for {
		reply, err := a.streamWithoutRefusedImages(ctx, req, shown)
		failed, ok := errors.AsType[*modelapi.Error](err)
		filtered := ok && failed.Fault == providererr.ContentFiltered
		switch {
		case ctx.Err() != nil:
			return reply, ctx.Err()
		case reply.Stop == modelapi.Refused || filtered:
			return reply, errRefused
		case !ok:
			return reply, err
		case failed.Fault == providererr.ContextOverflow:
			failed.Code = codeOverflow
		case failed.Fault == providererr.StaleThinking && slices.ContainsFunc(req.Messages, chat.Message.Thought):
			// The signature of thinking covers everything before it, so a compaction or a new system prompt invalidates it.
			if err := a.session.write(record{DropsThinking: true}); err != nil {
				return reply, err
			}
			a.event(run.Debug("adapted", "leaving out earlier thinking, since %s", failed.Message))
			req.Messages = a.session.history
			continue
		case failed.Rejected():
			if change := a.model.Adapt(failed.Message); change != "" {
				a.event(run.Debug("adapted", "%s, since %s", change, failed.Message))
				continue
			}
		}
		return reply, err
	}
}

// stream sends a request once. If the reply breaks off, it voids the part that the driver has already seen.
func (a *agent) stream(ctx context.Context, req modelapi.Request, shown bool) (modelapi.Reply, error) {
	id := rand.Text()
	streamed := false
	req.Delta = func(kind run.EventType, text string) {
		if shown && text != "" {
			streamed = true
			a.addDelta(run.Event{Type: kind, Text: text, Reply: id})
		}
	}
	reply, err := a.model.Stream(ctx, req)
	a.flushDeltas()
	if err != nil && streamed && ctx.Err() == nil {
		a.send(adapter.Void(id))
	}
	return reply, err
}

// overflowed reports whether a request failed because it did not fit the model's context window.
func overflowed(err error) bool {
	failure, ok := errors.AsType[*run.Failure](err)
	return ok && failure.Code == codeOverflow
}
