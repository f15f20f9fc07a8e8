package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

// maxCutReplies is how many replies in a row may reach the output limit. A model that has begun to repeat itself never stops by itself.
const maxCutReplies = 5

// continueNote is the message that asks the model to continue a truncated reply.
const continueNote = "Your reply reached the output limit, and no tool call in it was run. " +
	"Continue exactly where it stopped. Split large tool calls into several smaller ones."

var errRefused = errors.New("the model refused")

// turn alternates between the model and its tools, until the model stops or fails and no message is waiting.
// A failure of the model is part of the outcome. An error means that the process cannot go on.
func (a *agent) turn(ctx context.Context) (adapter.Idle, error) {
	var outcome adapter.Idle
	cutReplies := 0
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
		err = a.step(ctx, &cutReplies)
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
			if err := a.session.write(record{ID: message.ID, Message: new(a.userMessage(message))}); err != nil {
				return false, err
			}
			added = true
		}
		a.send(adapter.Signal{Taken: message.ID})
	}
	return added, nil
}

// userMessage returns a message from the driver as the model gets it.
func (a *agent) userMessage(message adapter.Message) chat.Message {
	user := chat.User(message.Text)
	for i, image := range message.Images {
		image.ID = fmt.Sprint(message.ID, "-", i)
		user.Blocks = append(user.Blocks, chat.Block{Image: &image})
	}
	if a.launch.Traits.Blind() {
		messages := []chat.Message{user}
		return chat.WithoutImages(messages, chat.ImageIDs(messages))[0]
	}
	return user
}

// step gets one reply and runs its tool calls. The reply is stored first, so that a resumed
// session knows about every call that may have run. cutReplies carries a count from step to step.
func (a *agent) step(ctx context.Context, cutReplies *int) error {
	reply, err := a.nextReply(ctx)
	if err != nil {
		return err
	}
	if reply.Stop == modelapi.Cut {
		return a.continueTruncated(reply.Message, cutReplies)
	}
	*cutReplies = 0
	chat.NormalizeCalls(reply.Calls(), a.session.callIDs)
	if err := a.session.add(reply.Message); err != nil {
		return err
	}
	a.calibrate(reply.Tokens)
	return a.runCalls(ctx, reply.Calls())
}

// continueTruncated asks the model to go on with a reply that reached the output limit.
// It keeps the reply's text but none of its calls, because any of them may be incomplete.
func (a *agent) continueTruncated(reply chat.Message, cutReplies *int) error {
	a.event(run.Debug("continued", "the reply reached the output limit; asking the model to go on"))
	*cutReplies++
	if *cutReplies >= maxCutReplies {
		return run.Failf(run.Unknown, "%d replies in a row reached the output limit: "+
			"ask for less at once, raise the agent's context size, or choose another model", maxCutReplies)
	}
	reply.Blocks = slices.DeleteFunc(reply.Blocks, func(b chat.Block) bool { return b.Call != nil })
	if err := a.session.add(reply); err != nil {
		return err
	}
	return a.session.add(chat.User(continueNote))
}
