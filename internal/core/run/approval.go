package run

import (
	"cmp"
	"time"
)

// ApprovalTimeout is how long a human has to answer before the answer is no.
const ApprovalTimeout = time.Hour

// ApproverLease is how long a person who follows a run counts as present after their client last said so.
const ApproverLease = 10 * time.Second

// ApprovalState says whether an Approval has been decided, and how.
type ApprovalState string

// The states of an approval.
const (
	ApprovalPending ApprovalState = "pending"
	ApprovalGranted ApprovalState = "approved"
	ApprovalDenied  ApprovalState = "denied"
	// ApprovalWithdrawn means that Dispatch took the question back, because the agent's request no longer waits for the answer.
	ApprovalWithdrawn ApprovalState = "withdrawn"
)

// Approval is something that a run asks of a human: permission for an action, or the answer to a question.
type Approval struct {
	ID        string `json:"id"`
	RunID     string `json:"runId"`
	AgentName string `json:"agentName"`
	// Action is nil for a question.
	Action *Action `json:"action,omitempty"`
	// Text is the question, or why the action needs approval.
	Text    string   `json:"text"`
	Options []string `json:"options,omitempty"`

	State ApprovalState `json:"state"`
	// Answer is the reply to a question, or the reason for a denial or a withdrawal.
	Answer    string    `json:"answer,omitempty"`
	DecidedBy string    `json:"decidedBy,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// Refusal returns the text that tells the agent why its action was not approved.
func (a Approval) Refusal() string {
	return a.Text + " It was not approved: " + cmp.Or(a.Answer, a.DecidedBy+" said no") + "."
}

// Headline returns the question, or the action, on one line.
func (a Approval) Headline() string {
	if a.Action == nil {
		return Headline(a.Text, 200)
	}
	return Headline(a.Action.Tool+" "+a.Action.Detail(), 200)
}

// Decision is a person's answer to an approval.
type Decision struct {
	Grant bool `json:"grant"`
	// Answer is the reply to a question, or the reason for a denial.
	Answer string `json:"answer,omitempty"`
}
