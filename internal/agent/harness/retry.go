package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/backoff"
	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/agent/harness/provider"
	"github.com/dispatch/dispatch/internal/core/run"
)

// maxRetryAfter is the longest wait that is sat out in place. The server waits out longer ones on a durable timer.
const maxRetryAfter = time.Minute

// codeOverflow is the Failure code of a request that does not fit the model's context.
const codeOverflow = "contextOverflow"

// request gets one whole reply, with retries of its own, or else returns
// errRefused or a *run.Failure. Deltas become events only if shown is set.
func (a *agent) request(ctx context.Context, req provider.Request, shown bool) (provider.Reply, error) {
	for try := 1; ; {
		reply, err := a.stream(ctx, req, shown)
		failed, ok := errors.AsType[*provider.Error](err)
		switch {
		case ctx.Err() != nil:
			return reply, ctx.Err()
		case reply.Stop == provider.Refused || ok && failed.Filtered:
			return reply, errRefused
		case !ok:
			return reply, err
		case failed.Overflow:
			failed.Code = codeOverflow
		case failed.StaleThinking && slices.ContainsFunc(req.Messages, chat.Message.Thought):
			// Thinking is signed together with all that came before it, which a compaction or a new prompt changes.
			if err := a.session.write(record{DropsThinking: true}); err != nil {
				return reply, err
			}
			a.event(run.Debug("adapted", "leaving out earlier thinking, since %s", failed.Message))
			req.Messages = a.session.history
			continue
		case failed.Rejected:
			if change := a.model.Adapt(failed.Message); change != "" {
				a.event(run.Debug("adapted", "%s, since %s", change, failed.Message))
				continue
			}
		}
		if !failed.Retry || try == backoff.Tries || failed.After > maxRetryAfter {
			if failed.After > 0 && failed.Family == run.TransientUpstream {
				failed.RetryAt = time.Now().Add(failed.After)
			}
			return reply, &failed.Failure
		}
		wait := max(failed.After, backoff.Delay(a.backoff, try))
		try++
		a.event(run.Debug("retry", "%s; try %d of %d in %s", failed.Message, try, backoff.Tries, wait.Round(time.Millisecond)))
		if err := backoff.Sleep(ctx, wait); err != nil {
			return reply, err
		}
	}
}

// stream makes one attempt, and voids what it has shown if the reply breaks off.
func (a *agent) stream(ctx context.Context, req provider.Request, shown bool) (provider.Reply, error) {
	id, spoke := rand.Text(), false
	req.Delta = func(kind run.EventType, text string) {
		if shown && text != "" {
			spoke = true
			a.event(run.Event{Type: kind, Text: text, Reply: id})
		}
	}
	reply, err := a.model.Stream(ctx, req)
	if err != nil && spoke && ctx.Err() == nil {
		a.send(adapter.Void(id))
	}
	return reply, err
}

func overflowed(err error) bool {
	failure, ok := errors.AsType[*run.Failure](err)
	return ok && failure.Code == codeOverflow
}
