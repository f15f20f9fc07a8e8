package github

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// webhookEvent has the fields of all events that say what an event is about.
type webhookEvent struct {
	Repository struct {
		FullName string `json:"full_name"`
	} `json:"repository"`
	Issue       webhookItem `json:"issue"`
	PullRequest webhookItem `json:"pull_request"`
	// SHA is the commit of a status.
	SHA         string       `json:"sha"`
	CheckRun    webhookCheck `json:"check_run"`
	CheckSuite  webhookCheck `json:"check_suite"`
	WorkflowJob webhookCheck `json:"workflow_job"`
	WorkflowRun webhookCheck `json:"workflow_run"`
}

type webhookItem struct {
	Number int `json:"number"`
	// PullRequest is set on an issue that is one.
	PullRequest *struct{} `json:"pull_request"`
}

type webhookCheck struct {
	HeadSHA string `json:"head_sha"`
}

// ParseWebhook checks the signature of a webhook's request, and returns what it is about.
// An event that is about no repo, such as an App's ping, gives an empty Delivery.
func ParseWebhook(header http.Header, body []byte, secret string) (forge.Delivery, error) {
	signature := strings.TrimPrefix(header.Get("X-Hub-Signature-256"), "sha256=")
	if err := rest.CheckSignature(signature, body, secret); err != nil {
		return forge.Delivery{}, err
	}
	var event webhookEvent
	if err := json.Unmarshal(rest.Payload(header, body), &event); err != nil {
		return forge.Delivery{}, fmt.Errorf("read GitHub's webhook: %w", err)
	}
	return forge.Delivery{
		Repo: event.Repository.FullName,
		Item: forge.Item{
			Number: cmp.Or(event.PullRequest.Number, event.Issue.Number),
			IsPull: event.PullRequest.Number != 0 || event.Issue.PullRequest != nil,
		},
		Commit: cmp.Or(event.SHA, event.CheckRun.HeadSHA, event.CheckSuite.HeadSHA, event.WorkflowJob.HeadSHA, event.WorkflowRun.HeadSHA),
	}, nil
}
