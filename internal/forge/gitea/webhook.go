package gitea

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// webhookEvent has the fields of all events that say what an event is about.
type webhookEvent struct {
	Repository  sdk.Repository   `json:"repository"`
	Issue       *sdk.Issue       `json:"issue"`
	PullRequest *sdk.PullRequest `json:"pull_request"`
	// SHA is the commit of a status. A new or deleted branch has one too.
	SHA         string                `json:"sha"`
	Context     string                `json:"context"`
	WorkflowJob sdk.ActionWorkflowJob `json:"workflow_job"`
	WorkflowRun sdk.ActionWorkflowRun `json:"workflow_run"`
}

// ParseWebhook checks the signature of a webhook's request, and returns what it is about.
func ParseWebhook(header http.Header, body []byte, secret string) (forge.Delivery, error) {
	payload := rest.Payload(header, body)
	signature := cmp.Or(header.Get("X-Gitea-Signature"), header.Get("X-Forgejo-Signature"))
	if err := rest.CheckSignature(signature, payload, secret); err != nil {
		return forge.Delivery{}, err
	}
	var event webhookEvent
	if err := json.Unmarshal(payload, &event); err != nil {
		return forge.Delivery{}, fmt.Errorf("read Gitea's webhook: %w", err)
	}
	delivery := forge.Delivery{Repo: event.Repository.FullName, Commit: cmp.Or(event.WorkflowJob.HeadSha, event.WorkflowRun.HeadSha)}
	switch {
	case event.PullRequest != nil:
		delivery.Item = forge.Item{Number: int(event.PullRequest.Index), IsPull: true}
	case event.Issue != nil:
		delivery.Item = itemOf(event.Issue)
	case event.Context != "":
		delivery.Commit = event.SHA
	}
	return delivery, nil
}
