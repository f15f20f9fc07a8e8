package run

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"
)

// Limits on a request. The first two keep it well inside a Temporal payload.
const (
	MaxPromptBytes = 1 << 20
	MaxSchemaBytes = 64 << 10
	MaxRepos       = 50
	MaxSilence     = 240 * time.Minute
	maxNameBytes   = 200
)

// ApprovalsWait makes a run wait for approvals even when nobody is attached.
const ApprovalsWait = "wait"

// Request asks for one dispatch. Only Prompt is required.
type Request struct {
	Prompt string `json:"prompt,omitempty"`
	// Repos are the repos of a new space. Ref is the default for those that have no Ref of their own.
	Repos []Source `json:"repos,omitempty"`
	Ref   string   `json:"ref,omitempty"`
	// PullRequest pins a new space's one repo to the head of that pull request, in review mode.
	PullRequest int `json:"pullRequest,omitempty"`

	// Issue is the number of an issue of the one repo. Its text, comments and images become the task, and the prompt may be left out.
	Issue int `json:"issue,omitempty"`
	// Fork makes a new space with the files and the conversation of a run, as they were after one step. The prompt may then be left out.
	Fork *ForkPoint `json:"fork,omitempty"`
	// Attempts and Models ask for an attempt set: that many runs of the task on each of those models, each in a new space.
	Attempts int     `json:"attempts,omitempty"`
	Models   []Model `json:"models,omitempty"`

	// Workspace, Space and Agent are names or ids. A space that does not exist yet is made under that name.
	Workspace string `json:"workspace,omitempty"`
	Space     string `json:"space,omitempty"`
	Agent     string `json:"agent,omitempty"`
	Choice
	Mode Mode `json:"mode,omitempty"`

	// Silence is how long the agent may produce nothing before it is ended. It replaces the agent's or the mode's limit.
	Silence Duration `json:"silence,omitempty"`
	// BudgetCents is the most that the run, with its recoveries and subagents, may cost.
	BudgetCents int64 `json:"budgetCents,omitempty"`
	// Memory replaces the host's memory limit for this run.
	Memory Size `json:"memory,omitempty"`
	Environment
	// Attachments are the ids of uploaded files that go with the prompt.
	Attachments []string `json:"attachments,omitempty"`
	// OutputSchema is a JSON Schema. With one, the agent must hand over a matching result.
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
	// Check is a shell command that the work must pass for the run to deliver. It replaces the repo's own, and NoCheck goes without that.
	Check   string `json:"check,omitempty"`
	NoCheck bool   `json:"noCheck,omitempty"`
	// Merge names a run whose saved work is merged into the space before the agent starts. Conflicts are left to the agent.
	Merge string `json:"merge,omitempty"`
	// Approvals is empty, or ApprovalsWait.
	Approvals   string       `json:"approvals,omitempty"`
	GitIdentity *GitIdentity `json:"gitIdentity,omitempty"`

	// Credential names a stored credential, for a caller who brings no key.
	Credential string `json:"credential,omitempty"`

	PipelineRunID string `json:"pipelineRunId,omitempty"`
	TicketID      string `json:"ticketId,omitempty"`
	ActingUserID  string `json:"actingUserId,omitempty"`

	// About says who asked for what. The server sets it together with RunID, for people who read the workflow's input in the Temporal UI.
	About string `json:"about,omitempty"`
	// RunID is set only by the server, when it starts the workflow of a run or an attempt set that it has already accepted.
	RunID string `json:"runId,omitempty"`
}

// UnmarshalJSON refuses unknown fields, so that a misspelt limit is never silently dropped.
func (r *Request) UnmarshalJSON(data []byte) error {
	type fields Request
	if err := unmarshalStrictly(data, (*fields)(r)); err != nil {
		return Invalidf("bad request: %s (docs/pipelines.md lists the fields)", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// UnmarshalJSON accepts a string, which is the location, as well as an object.
func (s *Source) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, &s.Location)
	}
	type fields Source
	return unmarshalStrictly(data, (*fields)(s))
}

// unmarshalStrictly is json.Unmarshal that refuses unknown fields.
func unmarshalStrictly[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Validate checks everything that can be checked without the database.
func (r Request) Validate() error {
	needsPrompt := r.Fork == nil && r.Issue == 0
	if err := ValidateMessage(r.Prompt); err != nil && (needsPrompt || r.Prompt != "") {
		return err
	}
	silence := time.Duration(r.Silence)
	switch {
	case r.AsksForAttempts():
		return Invalidf("this makes one run, on one model: for several, use `dispatch run` or `dispatch fork`, POST /v1/attempts or the workflow Attempts")
	case r.Fork != nil && (len(r.Repos) > 0 || r.Ref != "" || r.PullRequest != 0):
		return Invalidf("a fork has the repos of its run: leave out the repos, the ref and the pull request")
	case r.Issue < 0 || (r.Issue != 0 && (r.PullRequest != 0 || r.Fork != nil)):
		return Invalidf("an issue has a number above 0, and goes with neither a pull request nor a fork: leave one of them out")
	case len(r.Repos) > MaxRepos:
		return Invalidf("%d repos is over the limit of %d: split the work over several spaces", len(r.Repos), MaxRepos)
	case silence != 0 && (silence < time.Second || silence > MaxSilence):
		return Invalidf("a silence limit of %s is out of range: choose from 1s to 240m", r.Silence)
	case r.BudgetCents < 0 || r.BudgetCents > maxBudgetCents:
		return Invalidf("a budget of %d cents is out of range: choose up to $10,000,000, or 0 for none", r.BudgetCents)
	case r.Memory != 0 && r.Memory < MinMemory:
		return Invalidf("a memory limit of %s is too small for an agent: choose %s or more", r.Memory, MinMemory)
	case len(r.OutputSchema) > MaxSchemaBytes:
		return Invalidf("the output schema is over the limit of %d KiB: make it smaller", MaxSchemaBytes>>10)
	case r.Approvals != "" && r.Approvals != ApprovalsWait:
		return Invalidf("unknown approvals value %q: write %q, or leave it out", r.Approvals, ApprovalsWait)
	case r.GitIdentity != nil && !r.GitIdentity.Valid():
		return Invalidf("the git identity needs a name and an email, with no angle brackets or line breaks")
	}
	names := []string{r.Workspace, r.Space, r.Agent, r.PipelineRunID, r.TicketID, r.ActingUserID, r.Credential, r.Merge, string(r.Model)}
	for _, name := range names {
		if err := validateName(name); err != nil {
			return err
		}
	}
	if r.Mode != "" {
		if err := r.Mode.Validate(); err != nil {
			return err
		}
	}
	if err := r.validateCheck(); err != nil {
		return err
	}
	if err := r.Environment.Validate(); err != nil {
		return err
	}
	if err := ValidateAttachments(r.Attachments); err != nil {
		return err
	}
	return r.withAdapterSpeltOut().Validate()
}

// validateName checks a name or an id, which may be empty.
func validateName(name string) error {
	isOneShortLine := name == Headline(name, maxNameBytes)
	if !isOneShortLine || name == "." || name == ".." {
		return Invalidf("%q cannot be a name or an id: use a word, or one trimmed line of at most %d characters", Headline(name, 40), maxNameBytes)
	}
	return nil
}

// ValidateMessage checks a prompt or a steering message.
func ValidateMessage(text string) error {
	if strings.TrimSpace(text) == "" {
		return Invalidf("the prompt is empty: say what the agent should do")
	}
	if len(text) > MaxPromptBytes {
		return Invalidf("the prompt is over the limit of 1 MiB: put the long part in a file in the repo and name that file")
	}
	return nil
}
