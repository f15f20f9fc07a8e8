package store

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// AttachmentData is the content of an attachment.
type AttachmentData struct {
	Content []byte
	// Shown is the smaller copy of an image that a model gets. It is empty if there is none.
	Shown []byte
}

// PutAttachment stores an uploaded file. If it is there already, it only counts as uploaded anew.
func (tx *Tx) PutAttachment(ctx context.Context, workspaceID string, attachment run.Attachment, data AttachmentData) error {
	// Neither may be nil, which would be stored as NULL.
	return tx.execute(ctx, "store the attachment",
		`INSERT INTO attachments (id, workspace_id, created_at, doc, shown, content) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (id) DO UPDATE SET created_at = excluded.created_at`,
		attachment.ID, workspaceID, time.Now().UnixMilli(), jsonOf(&attachment), append([]byte{}, data.Shown...), append([]byte{}, data.Content...))
}

// Attachment describes one of a workspace's attachments.
func (r Reader) Attachment(ctx context.Context, workspaceID, id string) (run.Attachment, error) {
	return queryDoc[run.Attachment](ctx, r, "attachment "+id, `SELECT doc FROM attachments WHERE id = $1 AND workspace_id = $2`, id, workspaceID)
}

// AttachmentContent returns an attachment as it was uploaded.
func (r Reader) AttachmentContent(ctx context.Context, id string) ([]byte, error) {
	return queryValue[[]byte](ctx, r, "read the attachment", `SELECT content FROM attachments WHERE id = $1`, id)
}

// AttachmentAsShown returns an attachment as a model gets it.
func (r Reader) AttachmentAsShown(ctx context.Context, id string) ([]byte, error) {
	return queryValue[[]byte](ctx, r, "read the attachment",
		`SELECT CASE WHEN length(shown) > 0 THEN shown ELSE content END FROM attachments WHERE id = $1`, id)
}

// UseAttachment records that a message of a space has an attachment, which keeps it from expiring.
func (tx *Tx) UseAttachment(ctx context.Context, spaceID, id string) error {
	return tx.execute(ctx, "record the attachment's use",
		`INSERT INTO attachment_uses (space_id, attachment_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, spaceID, id)
}

// AttachmentsOf lists the attachments of all of a space's messages.
func (r Reader) AttachmentsOf(ctx context.Context, spaceID string) ([]run.Attachment, error) {
	return queryDocs[run.Attachment](ctx, r, "list the space's attachments",
		`SELECT doc FROM attachment_uses JOIN attachments ON id = attachment_id WHERE space_id = $1`, spaceID)
}

// DeleteAttachmentsOf deletes a space's attachments, unless another space has them too.
func (tx *Tx) DeleteAttachmentsOf(ctx context.Context, spaceID string) error {
	err := tx.execute(ctx, "delete the space's attachments",
		`DELETE FROM attachments WHERE id IN (SELECT attachment_id FROM attachment_uses WHERE space_id = $1)
		AND NOT EXISTS (SELECT 1 FROM attachment_uses WHERE attachment_id = id AND space_id <> $1)`, spaceID)
	if err != nil {
		return err
	}
	return tx.execute(ctx, "delete the space's attachments", `DELETE FROM attachment_uses WHERE space_id = $1`, spaceID)
}

// ExpireUploads deletes the files that were uploaded before the given time, and that no message has.
func (s *Store) ExpireUploads(ctx context.Context, before time.Time) error {
	return s.Write(ctx, func(tx *Tx) error {
		return tx.execute(ctx, "delete unused uploads",
			`DELETE FROM attachments WHERE created_at < $1 AND NOT EXISTS (SELECT 1 FROM attachment_uses WHERE attachment_id = id)`, before.UnixMilli())
	})
}
