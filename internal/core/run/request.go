package run

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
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

// Adapter names a kind of agent.
type Adapter string

// The adapters.
const (
	Builtin Adapter = "builtin"
	Claude  Adapter = "claude"
	ACP     Adapter = "acp"
)

// ApprovalsWait makes a run wait for approvals even when nobody is attached.
const ApprovalsWait = "wait"

// Request asks for one dispatch. Only Prompt is required.
type Request struct {
	Prompt string `json:"prompt,omitempty"`
	// Repos are for a new space. Ref is the default for those that name none.
	Repos []Source `json:"repos,omitempty"`
	Ref   string   `json:"ref,omitempty"`
	// PullRequest pins a new space's one repo to the head of that pull request, in review mode.
	PullRequest int `json:"pullRequest,omitempty"`

	// Workspace, Space and Agent are names or ids. A space that does not exist yet is made under that name.
	Workspace string `json:"workspace,omitempty"`
	Space     string `json:"space,omitempty"`
	Agent     string `json:"agent,omitempty"`
	Choice
	Mode Mode `json:"mode,omitempty"`

	// Silence replaces the watchdog's limit, and BudgetCents is a cost ceiling.
	Silence     Duration `json:"silence,omitempty"`
	BudgetCents int64    `json:"budgetCents,omitempty"`
	// Memory replaces the host's memory limit for this run.
	Memory Size `json:"memory,omitempty"`
	// OutputSchema is a JSON Schema. With one, the agent must hand over a matching result.
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
	// Approvals is empty, or ApprovalsWait.
	Approvals   string       `json:"approvals,omitempty"`
	GitIdentity *GitIdentity `json:"gitIdentity,omitempty"`

	// Credential names a stored credential, for a caller who brings no key.
	Credential string `json:"credential,omitempty"`

	PipelineRunID string `json:"pipelineRunId,omitempty"`
	TicketID      string `json:"ticketId,omitempty"`
	ActingUserID  string `json:"actingUserId,omitempty"`

	// RunID is set by the server alone, to start the workflow of a run that it has already accepted.
	// About then says who asked for what, since the input is the first thing that the Temporal UI shows.
	About string `json:"about,omitempty"`
	RunID string `json:"runId,omitempty"`
}

// Choice is which program runs the agent, and on which model.
type Choice struct {
	Adapter Adapter `json:"adapter,omitempty"`
	// Command is the acp adapter's command line, or the name of a preset.
	Command []string `json:"command,omitempty"`
	Model   Model    `json:"model,omitempty"`
}

// Or fills what c leaves open from d. A model chosen for another adapter is not carried over.
func (c Choice) Or(d Choice) Choice {
	if c.Adapter == "" && len(c.Command) > 0 {
		c.Adapter = ACP
	}
	if (c.Adapter != "" && c.Adapter != cmp.Or(d.Adapter, Builtin)) || (len(c.Command) > 0 && !slices.Equal(c.Command, d.Command)) {
		return c
	}
	return Choice{Adapter: cmp.Or(c.Adapter, d.Adapter), Command: d.Command, Model: cmp.Or(c.Model, d.Model)}
}

// Validate checks the parts that are set.
func (c Choice) Validate() error {
	switch {
	case !slices.Contains([]Adapter{"", Builtin, Claude, ACP}, c.Adapter):
		return Invalidf("unknown adapter %q: choose builtin, claude or acp", c.Adapter)
	case len(c.Command) > 0 && c.Adapter != "" && c.Adapter != ACP:
		return Invalidf("only the acp adapter takes a command: drop it, or choose that adapter")
	case c.Model != "":
		return c.Model.Validate()
	}
	return nil
}

// UnmarshalJSON refuses unknown fields, so that a misspelt limit is never silently dropped.
func (r *Request) UnmarshalJSON(data []byte) error {
	type fields Request
	if err := strictly(data, (*fields)(r)); err != nil {
		return Invalidf("bad request: %s (docs/pipelines.md lists the fields)", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// UnmarshalJSON takes a bare location as well as an object.
func (s *Source) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, &s.Location)
	}
	type fields Source
	return strictly(data, (*fields)(s))
}

func strictly[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Validate checks all that can be known from the request alone.
func (r Request) Validate() error {
	if err := ValidateMessage(r.Prompt); err != nil {
		return err
	}
	silence := time.Duration(r.Silence)
	switch {
	case len(r.Repos) > MaxRepos:
		return Invalidf("%d repos is over the limit of %d: split the work over several spaces", len(r.Repos), MaxRepos)
	case silence != 0 && (silence < time.Second || silence > MaxSilence):
		return Invalidf("a silence limit of %s is out of range: choose from 1s to 240m", r.Silence)
	case r.BudgetCents < 0 || r.BudgetCents > 1e9:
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
	for _, name := range []string{r.Workspace, r.Space, r.Agent, r.PipelineRunID, r.TicketID, r.ActingUserID, r.Credential, string(r.Model)} {
		if name != Headline(name, maxNameBytes) || name == "." || name == ".." {
			return Invalidf("%q cannot be a name or an id: use a word, or one trimmed line of at most %d characters", Headline(name, 40), maxNameBytes)
		}
	}
	if r.Mode != "" {
		if err := r.Mode.Validate(); err != nil {
			return err
		}
	}
	return r.Choice.Validate()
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

// Valid reports whether git can record the identity.
func (g GitIdentity) Valid() bool {
	return strings.TrimSpace(g.Name) != "" && g.Email != "" && !strings.ContainsAny(g.Name+g.Email, "<>\r\n\x00")
}
