package webhook

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/automation"
)

const awkwardText = "<!channel> @here & ```\r\nX-Email: a@b"

// notify sends a notification to a stand-in, and returns what arrived.
func notify(t *testing.T, format automation.WebhookFormat) (request *http.Request, body string) {
	t.Helper()
	requests, bodies := make(chan *http.Request, 1), make(chan string, 1)
	standIn := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		requests <- r
		bodies <- string(data)
	}))
	defer standIn.Close()
	endpoint, shown, err := New(strings.Replace(standIn.URL, "//", "//ann:secret@", 1)+"/topic", format)
	if err != nil || shown != standIn.URL {
		t.Fatalf("the URL is shown as %q, %v", shown, err)
	}
	if err := endpoint.Notify(t.Context(), format, Notification{Title: "Question asked", Text: awkwardText, Link: "http://localhost/#/runs/1", Urgent: true}); err != nil {
		t.Fatal(err)
	}
	return <-requests, <-bodies
}

func TestSlackGetsAnAgentsWordsAsText(t *testing.T) {
	_, body := notify(t, automation.Slack)
	var message slackMessage
	want := "*Question asked*\n```\n&lt;!channel&gt; @\u200bhere &amp; `\u200b`\u200b`\u200b X-Email: a@\u200bb\n```\n<http://localhost/#/runs/1|Open in the console>"
	if err := json.Unmarshal([]byte(body), &message); err != nil || message.Text != want || !strings.Contains(body, `"unfurl_media":false`) {
		t.Errorf("got %s, %v", body, err)
	}
}

func TestNtfyGetsAnAgentsWordsOnlyAsTheBody(t *testing.T) {
	request, body := notify(t, automation.Ntfy)
	if body != "<!channel> @here & ``` X-Email: a@b" {
		t.Errorf("the body is %q", body)
	}
	for name, want := range map[string]string{"X-Title": "Question asked", "X-Click": "http://localhost/#/runs/1", "X-Priority": "high", "X-Email": ""} {
		if got := request.Header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if user, password, _ := request.BasicAuth(); user != "ann" || password != "secret" || request.URL.Path != "/topic" {
		t.Errorf("%s was called as %q with %q", request.URL, user, password)
	}
	if _, _, err := New("http://localhost/", automation.Ntfy); err == nil {
		t.Error("a URL with no topic was accepted")
	}
}
