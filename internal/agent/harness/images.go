package harness

import (
	"context"
	"errors"
	"slices"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

// maxImagesTriedAlone limits the requests that are spent on finding out which of several new images was refused.
const maxImagesTriedAlone = 8

// streamWithoutRefusedImages is stream for a request that may hold an image which the API does not take.
// An error rarely says which image it means, so the likeliest are left out until the request is accepted.
// Those then leave the session for good, and all others stay.
func (a *agent) streamWithoutRefusedImages(ctx context.Context, req *modelapi.Request, shown bool) (modelapi.Reply, error) {
	reply, err := a.stream(ctx, *req, shown)
	refusal, refused := refusedAnImage(err)
	if !refused {
		return reply, err
	}
	for _, suspects := range suspectImages(req.Messages) {
		trial := *req
		trial.Messages = chat.WithoutImages(req.Messages, suspects)
		reply, err = a.stream(ctx, trial, shown)
		if _, stillRefused := refusedAnImage(err); stillRefused {
			continue
		}
		if err != nil {
			// This says nothing about the images.
			return reply, err
		}
		a.event(run.Debug("adapted", "leaving out %d of %d images, since %s", len(suspects), len(chat.ImageIDs(req.Messages)), refusal.Message))
		return reply, a.session.write(record{DropsImages: suspects})
	}
	return reply, err
}

func refusedAnImage(err error) (*modelapi.Error, bool) {
	failed, ok := errors.AsType[*modelapi.Error](err)
	return failed, ok && failed.Fault == providererr.BadImage
}

// suspectImages returns the sets of images to try leaving out, by their ids: each of those that
// the model has not seen yet, then all of those, and then all in the conversation.
func suspectImages(messages []chat.Message) [][]string {
	firstUnseen := 0
	for i, message := range messages {
		if message.IsReply() {
			firstUnseen = i + 1
		}
	}
	unseen := chat.ImageIDs(messages[firstUnseen:])

	var sets [][]string
	for _, id := range unseen[:min(len(unseen), maxImagesTriedAlone)] {
		sets = append(sets, []string{id})
	}
	sets = append(sets, unseen, chat.ImageIDs(messages))
	sets = slices.DeleteFunc(sets, func(set []string) bool { return len(set) == 0 })
	return slices.CompactFunc(sets, slices.Equal)
}
