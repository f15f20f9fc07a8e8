package run

import (
	"strings"
	"unicode"

	"github.com/google/uuid"
)

// Limits on the files that go with a message.
const (
	MaxAttachments     = 10
	MaxAttachmentBytes = 32 * MiB
)

// MediaPDF is the media type of a PDF.
const MediaPDF = "application/pdf"

// Attachment describes a file that a user has uploaded, to go with a message.
type Attachment struct {
	ID string `json:"id"`
	// Name is the file's name, without any folder.
	Name      string `json:"name"`
	MediaType string `json:"mediaType"`
	Size      int64  `json:"size"`
	// Image is set for a picture that a model can be shown.
	Image bool `json:"image,omitempty"`
}

// AttachmentName returns a name under which an uploaded file can be written into a sandbox, and quoted in a prompt.
func AttachmentName(given string) string {
	name := given[strings.LastIndexAny(given, `/\`)+1:]
	name = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || strings.ContainsRune(`<>:"|?*`, r) {
			return '_'
		}
		return r
	}, Readable(name))

	// The end is kept, since it says what kind of file this is.
	const maxNameRunes = 60
	runes := []rune(strings.TrimSpace(name))
	name = string(runes[max(0, len(runes)-maxNameRunes):])
	if strings.Trim(name, ".") == "" {
		return "file"
	}
	return name
}

// ValidateAttachments checks the list of ids in a request.
func ValidateAttachments(ids []string) error {
	if len(ids) > MaxAttachments {
		return Invalidf("%d attachments is over the limit of %d for a message: send the rest with another, or pack them into one file", len(ids), MaxAttachments)
	}
	for _, id := range ids {
		if uuid.Validate(id) != nil {
			return Invalidf("%q is not an attachment's id: upload the file to /v1/attachments, and give the id that comes back", Headline(id, 60))
		}
	}
	return nil
}

// Path returns where the attachment is, below the folder of a space's attachments.
func (a Attachment) Path() string { return ShortID(a.ID) + "/" + a.Name }
