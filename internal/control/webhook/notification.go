package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Notification is a domain event as people read it.
type Notification struct {
	// Title and Link are made by the server. Text may hold an agent's words.
	Title, Text, Link string
	// Urgent means that work waits for the reader.
	Urgent bool
}

// maxTextLength keeps a text under the 4,096 bytes above which ntfy turns it into a file.
const maxTextLength = 600

// Notify makes one attempt to deliver a notification in one of the formats for people. Its errors are like those of Post.
func (e Endpoint) Notify(ctx context.Context, format automation.WebhookFormat, n Notification) error {
	n.Text = run.Headline(n.Text, maxTextLength)
	switch format {
	case automation.Slack:
		body, err := json.Marshal(slackMessage{Text: slackText(n)})
		if err != nil {
			return fmt.Errorf("encode the message: %w", err)
		}
		return e.send(ctx, http.Header{"Content-Type": {"application/json"}}, body)
	case automation.Ntfy:
		// The text is only ever the body, so it can set none of ntfy's options.
		header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Title": {n.Title}, "X-Click": {n.Link}}
		if n.Urgent {
			header.Set("X-Priority", "high")
		}
		return e.send(ctx, header, []byte(n.Text))
	}
	return run.Invalidf("this server does not know the format %q: upgrade it", format)
}

// slackMessage is the body for an incoming webhook. It turns previews off, for which Slack would fetch any URL that an agent wrote.
type slackMessage struct {
	Text        string `json:"text"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// slackEscapes makes text inert. Slack needs the first three, with which it marks mentions and links. Mattermost and Discord take
// the same messages, and also act on a bare @name. A zero-width space defuses that, and keeps backticks from ending the code block.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "`", "`\u200b")

// slackText puts the text in a code block, in which none of those services reads Markdown.
func slackText(n Notification) string {
	return fmt.Sprintf("*%s*\n```\n%s\n```\n<%s|Open in the console>", n.Title, slackEscapes.Replace(n.Text), n.Link)
}
