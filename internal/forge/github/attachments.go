package github

import (
	"context"
	"html"
	"net/url"
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

var (
	// imagePath matches the path of an image: today's, an earlier one, and that of an Enterprise Server. It captures the random id.
	imagePath = regexp.MustCompile(`^(?:user-attachments/assets|\w[\w-]*/[\w.-]+/assets/\d+|storage/user/\d+/files)/([0-9a-f-]{36})$`)
	// filePath matches the path of any other upload.
	filePath = regexp.MustCompile(`^(?:user-attachments|\w[\w-]*/[\w.-]+)/files/\d+/[^/]+$`)
	// imageSource matches the address of an image in the HTML that GitHub renders.
	imageSource = regexp.MustCompile(`\bsrc="([^"]+)"`)
)

// renderedType asks for the HTML of a text.
const renderedType = "application/vnd.github.html+json"

// rendered is an issue or a comment in that form.
type rendered struct {
	HTML string `json:"body_html"`
}

func (c *repoClient) Attachment(ctx context.Context, item forge.Item, address string) ([]byte, error) {
	path, onForge := c.conn.Locate(address)
	image := imagePath.FindStringSubmatch(path)
	conn := c.anonymous
	switch {
	case onForge && image != nil:
		// A private repo's images are refused to Apps and fine-grained tokens, but the HTML of the text has a signed address for each.
		signed, err := c.signedAddress(ctx, item, image[1])
		if err != nil {
			return nil, rest.Wrap(err, "look for an image in #%d", item.Number)
		}
		if signed != "" {
			address = signed
		} else {
			conn, address = c.conn, c.conn.Web.JoinPath(path).String()
		}
	case onForge && filePath.MatchString(path):
		// Such a path can be guessed and does not say whose file it is, so the token would let a text reach into other repos.
		address = c.conn.Web.JoinPath(path).String()
	case !c.isImageHost(address):
		return nil, forge.ErrNotAttachment
	}
	content, err := conn.Download(ctx, address, rest.AnyType, forge.MaxAttachmentBytes)
	return content, rest.Wrap(err, "download an attachment of #%d", item.Number)
}

// signedAddress returns the address from which GitHub shows an image in an item's text or comments, or "".
func (c *repoClient) signedAddress(ctx context.Context, item forge.Item, id string) (string, error) {
	var issue rendered
	if _, err := c.conn.GetMedia(ctx, c.address("/issues/%d", item.Number), renderedType, &issue); err != nil {
		return "", err
	}
	if address := c.signedAddressIn([]rendered{issue}, id); address != "" {
		return address, nil
	}
	comments, err := rest.AllPages(func(page int) (comments []rendered, hasNext bool, err error) {
		_, err = c.conn.GetMedia(ctx, c.address("/issues/%d/comments?per_page=%d&page=%d", item.Number, rest.PageSize, page), renderedType, &comments)
		return comments, false, err
	})
	return c.signedAddressIn(comments, id), err
}

func (c *repoClient) signedAddressIn(texts []rendered, id string) string {
	for _, text := range texts {
		for _, source := range imageSource.FindAllStringSubmatch(text.HTML, -1) {
			address := html.UnescapeString(source[1])
			file, _, isSigned := strings.Cut(address, "?")
			path, onForge := c.conn.Locate(address)
			isImage := c.isImageHost(address) || (onForge && strings.HasPrefix(address, "http") && imagePath.MatchString(path))
			if isImage && isSigned && strings.Contains(file, id) {
				return address
			}
		}
	}
	return ""
}

// isImageHost reports whether an address is on one of the servers from which github.com shows uploaded images.
func (c *repoClient) isImageHost(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" || u.User != nil || c.conn.Web.Host != "github.com" {
		return false
	}
	return u.Host == "user-images.githubusercontent.com" || u.Host == "private-user-images.githubusercontent.com"
}
