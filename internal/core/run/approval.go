package run

import (
	"cmp"
	"time"
)

// ApprovalTimeout is how long a human has to answer before the answer is no.
const ApprovalTimeout = time.Hour

// ApproverLease is how long an attached human counts as present after their last sign of life.
const ApproverLease = 10 * time.Second

// ApprovalState is how an Approval stands.
type ApprovalState string

// The states of an approval.
const (
	ApprovalPending ApprovalState = "pending"
	ApprovalGranted ApprovalState = "approved"
	ApprovalDenied  ApprovalState = "denied"
	// ApprovalWithdrawn means that the request which waited for the answer is gone.
	ApprovalWithdrawn ApprovalState = "withdrawn"
)

// Approval is something that a run asks of a human: leave for an action, or the answer to a question.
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

// Refusal tells the agent why it may not go on.
func (a Approval) Refusal() string {
	return a.Text + " It was not approved: " + cmp.Or(a.Answer, a.DecidedBy+" said no") + "."
}

// Headline says on one line what is asked.
func (a Approval) Headline() string {
	if a.Action == nil {
		return Headline(a.Text, 200)
	}
	return Headline(a.Action.Tool+" "+a.Action.Detail(), 200)
}

// Decision settles an approval.
type Decision struct {
	Grant bool `json:"grant"`
	// Answer is the reply to a question, or the reason for a denial.
	Answer string `json:"answer,omitempty"`
}
