// Package webhook posts domain events: signed in the Standard Webhooks form, or as notifications for Slack or ntfy.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Endpoint is the URL to post to, and the key to sign with. Both are secret, since a URL may hold a token.
type Endpoint struct {
	URL string `json:"url"`
	Key []byte `json:"key"`
}

// New checks a URL, and gives it a fresh key. It also returns the part of the URL that is safe to show.
func New(address string, format automation.WebhookFormat) (e Endpoint, shown string, err error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return e, "", run.Invalidf("a webhook's URL must start with https:// or http://")
	}
	if format == automation.Ntfy && strings.Trim(u.Path, "/") == "" {
		return e, "", run.Invalidf("an ntfy URL must end in its topic, as in https://ntfy.sh/TOPIC")
	}
	e = Endpoint{URL: address, Key: make([]byte, 32)}
	_, _ = rand.Read(e.Key) // This never fails.
	return e, u.Scheme + "://" + u.Host, nil
}

// Secret returns the key in the form that Standard Webhooks libraries expect.
func (e Endpoint) Secret() string { return "whsec_" + base64.StdEncoding.EncodeToString(e.Key) }

// client does not follow redirects, so that an event goes only to the URL that was configured.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Post makes one attempt to deliver an event. The Webhook-Id is the same on every attempt, so that the receiver can
// drop duplicates. A *run.InvalidError means that trying again cannot help.
func (e Endpoint) Post(ctx context.Context, triggerID string, event automation.DomainEvent) error {
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	id := fmt.Sprintf("%s-%d", triggerID, event.Seq)
	now := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, e.Key)
	mac.Write([]byte(id + "." + now + "." + string(body)))
	header := http.Header{
		"Content-Type": {"application/json"}, "Webhook-Id": {id}, "Webhook-Timestamp": {now},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
	return e.send(ctx, header, body)
}

// send makes one request. Its errors never hold the URL.
func (e Endpoint) send(ctx context.Context, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(body))
	if err != nil {
		return run.Invalidf("the URL is not valid")
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // The outer error quotes the secret URL.
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode/100 == 2:
		return nil
	case run.FamilyOfStatus(response.StatusCode) == run.TransientUpstream:
		return fmt.Errorf("it answered %d", response.StatusCode)
	}
	return run.Invalidf("it answered %d", response.StatusCode)
}
