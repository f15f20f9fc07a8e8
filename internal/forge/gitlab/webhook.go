package gitlab

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/dispatch/dispatch/internal/forge"
)

// webhookEvent has the fields of all events that say what an event is about.
type webhookEvent struct {
	Kind    string `json:"object_kind"`
	Project struct {
		Path string `json:"path_with_namespace"`
	} `json:"project"`
	Object       webhookObject `json:"object_attributes"`
	Issue        webhookObject `json:"issue"`
	MergeRequest webhookObject `json:"merge_request"`
	// SHA is the commit of a job.
	SHA string `json:"sha"`
}

type webhookObject struct {
	Number int    `json:"iid"`
	SHA    string `json:"sha"`
}

// ParseWebhook checks the token of a webhook's request, and returns what it is about. GitLab sends the secret itself, and signs nothing.
func ParseWebhook(header http.Header, body []byte, secret string) (forge.Delivery, error) {
	// Comparing hashes keeps the time from depending on the secret's length too.
	given, wanted := sha256.Sum256([]byte(header.Get("X-Gitlab-Token"))), sha256.Sum256([]byte(secret))
	if secret == "" || subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 {
		return forge.Delivery{}, forge.ErrBadSignature
	}
	var event webhookEvent
	if err := json.Unmarshal(body, &event); err != nil {
		return forge.Delivery{}, fmt.Errorf("read GitLab's webhook: %w", err)
	}
	delivery := forge.Delivery{Repo: event.Project.Path, Item: forge.Item{Number: event.Issue.Number}}
	// A comment and a pipeline name their merge request beside themselves.
	if event.MergeRequest.Number != 0 {
		delivery.Item = forge.Item{Number: event.MergeRequest.Number, IsPull: true}
	}
	switch event.Kind {
	case "issue", "work_item":
		delivery.Item = forge.Item{Number: event.Object.Number}
	case "merge_request":
		delivery.Item = forge.Item{Number: event.Object.Number, IsPull: true}
	case "pipeline":
		delivery.Commit = event.Object.SHA
	case "build":
		delivery.Commit = event.SHA
	}
	return delivery, nil
}
