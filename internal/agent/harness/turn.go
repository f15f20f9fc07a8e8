package harness

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/agent/harness/provider"
	"github.com/dispatch/dispatch/internal/core/run"
)

// maxWastedReplies is how many replies in a row may reach the output limit without producing anything that can be kept.
const maxWastedReplies = 5

// continueNote is the message that asks the model to continue a truncated reply.
const continueNote = "Your reply reached the output limit, and no tool call in it was run. " +
	"Continue exactly where it stopped. Split large tool calls into several smaller ones."

var errRefused = errors.New("the model refused")

// turn alternates between the model and its tools, until the model stops or fails and no message is waiting.
// A failure of the model is part of the outcome. An error means that the process cannot go on.
func (a *agent) turn(ctx context.Context) (adapter.Idle, error) {
	var outcome adapter.Idle
	wastedReplies := 0
	for {
		added, err := a.takeMessages()
		if err != nil {
			return outcome, err
		}
		// A new message gets a reply even if the last step failed or was refused.
		stopped := outcome != adapter.Idle{} || !a.session.awaitsReply()
		if stopped && !added {
			return outcome, nil
		}
		outcome = adapter.Idle{}
		err = a.step(ctx, &wastedReplies)
		failure, failed := errors.AsType[*run.Failure](err)
		switch {
		case ctx.Err() != nil:
			return outcome, ctx.Err()
		case failed:
			outcome.Failure = failure
		case errors.Is(err, errRefused):
			outcome.Refused = true
		case err != nil:
			return outcome, err
		}
	}
}

// takeMessages adds the waiting messages to the session, and acknowledges them. It skips those that
// a resumed session already has, and reports whether any was new.
func (a *agent) takeMessages() (added bool, err error) {
	for message, ok := a.nextMessage(); ok; message, ok = a.nextMessage() {
		if !a.session.taken[message.ID] {
			if strings.TrimSpace(message.Text) == "" {
				message.Text = "(empty message)"
			}
			if err := a.session.write(record{ID: message.ID, Message: new(chat.User(message.Text))}); err != nil {
				return false, err
			}
			added = true
		}
		a.send(adapter.Signal{Taken: message.ID})
	}
	return added, nil
}

// step gets one reply and runs its tool calls. The reply is stored first, so that a resumed
// session knows about every call that may have run. wastedReplies carries a count from step to step.
func (a *agent) step(ctx context.Context, wastedReplies *int) error {
	reply, err := a.nextReply(ctx)
	if err != nil {
		return err
	}
	if reply.Stop == provider.Cut {
		return a.continueTruncated(reply.Message, wastedReplies)
	}
	*wastedReplies = 0
	a.session.normalizeCalls(reply.Calls())
	if err := a.session.add(reply.Message); err != nil {
		return err
	}
	a.calibrate(reply.Tokens)
	return a.runCalls(ctx, reply.Calls())
}

// continueTruncated asks the model to go on with a reply that reached the output limit.
// It keeps the reply's text but none of its calls, because any of them may be incomplete.
func (a *agent) continueTruncated(reply chat.Message, wastedReplies *int) error {
	a.event(run.Debug("continued", "the reply reached the output limit; asking the model to go on"))
	*wastedReplies++
	if strings.TrimSpace(reply.Text()) != "" && len(reply.Calls()) == 0 {
		*wastedReplies = 0
	}
	if *wastedReplies >= maxWastedReplies {
		return run.Failf(run.Unknown, "%d replies in a row reached the output limit before they got anything done: "+
			"raise the agent's context size, or choose another model", maxWastedReplies)
	}
	reply.Blocks = slices.DeleteFunc(reply.Blocks, func(b chat.Block) bool { return b.Call != nil })
	if err := a.session.add(reply); err != nil {
		return err
	}
	return a.session.add(chat.User(continueNote))
}
