package runs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/picture"
	"github.com/dispatch/dispatch/internal/store"
)

// maxShownImageBytes lets a message with as many images as it may have fit into one line of an agent's protocol.
const maxShownImageBytes = 1 << 20

// decoding lets only one uploaded image be decoded at a time, since a large one takes hundreds of megabytes.
var decoding sync.Mutex

// Upload stores a file that a user is about to send with a message. Uploading the same file again gives the same attachment.
func (s *Service) Upload(ctx context.Context, workspaceID, userID, name string, content []byte) (run.Attachment, error) {
	name = run.AttachmentName(name)
	if len(content) > int(run.MaxAttachmentBytes) {
		return run.Attachment{}, run.Invalidf("%s is over the limit of %s: attach a part of it", name, run.MaxAttachmentBytes)
	}
	mediaType, _, _ := strings.Cut(http.DetectContentType(content), ";")
	attachment := run.Attachment{
		ID:        run.DerivedID(workspaceID, userID, name, fmt.Sprintf("%x", sha256.Sum256(content))),
		Name:      name,
		MediaType: mediaType,
		Size:      int64(len(content)),
		Image:     picture.IsImage(mediaType),
	}

	data := store.AttachmentData{Content: content}
	if attachment.Image {
		decoding.Lock()
		shown, err := picture.Fit(content, mediaType, maxShownImageBytes)
		decoding.Unlock()
		if err != nil {
			return run.Attachment{}, run.Invalidf("%s %v", name, err)
		}
		if !bytes.Equal(shown.Data, content) {
			data.Shown = shown.Data
		}
	}
	err := s.DB.Write(ctx, func(tx *store.Tx) error { return tx.PutAttachment(ctx, workspaceID, attachment, data) })
	return attachment, err
}

// Attach gives a message of the locked space the uploaded files with those ids.
func (tx SpaceTx) Attach(ctx context.Context, message *run.Message, ids []string) error {
	if err := run.ValidateAttachments(ids); err != nil {
		return err
	}
	for _, id := range ids {
		attachment, err := tx.Attachment(ctx, tx.Workspace.ID, id)
		if errors.Is(err, store.ErrNotFound) {
			return run.Invalidf("this workspace has no attachment %s: upload the file again, since one that is not sent expires after a day", id)
		}
		if err != nil {
			return err
		}
		if err := tx.UseAttachment(ctx, tx.Space.ID, id); err != nil {
			return err
		}
		if !slices.Contains(message.Attachments, attachment) {
			message.Attachments = append(message.Attachments, attachment)
		}
		tx.Space.HasAttachments = true
	}
	return nil
}
