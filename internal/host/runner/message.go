package runner

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/atomicfile"
)

// maxShownBytes is how much of one message's pictures and PDFs a model is shown. With that, the message fits into one line of any agent's protocol.
const maxShownBytes = 10 << 20

// attachmentsDir returns the folder in which a space's agents find the files that came with its messages. They cannot write there.
func (rn *Runner) attachmentsDir(r run.Run) string {
	return filepath.Join(rn.trees.Root(r.SpaceID), "attachments")
}

// writeAttachments writes those of a space's attachments that this host does not have yet.
func (rn *Runner) writeAttachments(ctx context.Context, r run.Run) error {
	attachments, err := rn.db.AttachmentsOf(ctx, r.SpaceID)
	if err != nil {
		return err
	}
	for _, attachment := range attachments {
		path := filepath.Join(rn.attachmentsDir(r), attachment.Path())
		if info, err := os.Stat(path); err == nil && info.Size() == attachment.Size {
			continue
		}
		content, err := rn.db.AttachmentContent(ctx, attachment.ID)
		if err != nil {
			return err
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), atomicfile.Write(path, content, atomicfile.Options{})); err != nil {
			return fmt.Errorf("write the attachment %s: %w", attachment.Name, err)
		}
	}
	return nil
}

// imagesOf returns what a model is shown of a message's attachments: every picture, and then the PDFs for which there is room.
func (rn *Runner) imagesOf(ctx context.Context, message run.Message) ([]chat.Image, error) {
	var pictures, documents []run.Attachment
	for _, attachment := range message.Attachments {
		if attachment.Image {
			pictures = append(pictures, attachment)
		} else if attachment.MediaType == run.MediaPDF {
			documents = append(documents, attachment)
		}
	}

	var images []chat.Image
	room := int64(maxShownBytes)
	for _, attachment := range append(pictures, documents...) {
		if !attachment.Image && attachment.Size > room {
			continue
		}
		data, err := rn.db.AttachmentAsShown(ctx, attachment.ID)
		if err != nil {
			return nil, err
		}
		room -= int64(len(data))
		images = append(images, chat.Image{MediaType: http.DetectContentType(data), Base64: base64.StdEncoding.EncodeToString(data)})
	}
	return images, nil
}

// compose returns what a live agent is sent for a person's message.
func (rn *Runner) compose(ctx context.Context, r run.Run, b brief, message run.Message) (adapter.Message, error) {
	if len(message.Attachments) > 0 {
		if err := rn.writeAttachments(ctx, r); err != nil {
			return adapter.Message{}, err
		}
	}
	images, err := rn.imagesOf(ctx, message)
	return adapter.Message{ID: message.ID, Text: prompt.Message(message, b.Environment, b.Policy.Alias.Inside(rn.attachmentsDir(r))), Images: images}, err
}
