package run

import "encoding/json"

const (
	// CodeHeldBack is the code of the debug event that says what a replay kept inside the sandbox.
	CodeHeldBack = "heldBack"
	// CodeRecordingEnded is the code of the failure of a replay whose agent asks for a reply that was never recorded.
	CodeRecordingEnded = "recordingEnded"
)

// Playback makes a run the replay of another.
type Playback struct {
	// Of is the id of the Take that is played.
	Of string `json:"of"`
	// LiveFrom, if it is set, is the first step for which the real model is asked. From there on the run is like any other.
	LiveFrom int `json:"liveFrom,omitempty"`
	// Network lets the tools reach the run's allow-list.
	Network bool `json:"network,omitempty"`
	// Tools are the gateway's tools that the original had.
	Tools []string `json:"tools,omitempty"`
}

// OnlyReplays reports whether a run is a replay from start to end. Such a run has no provider, and nothing leaves it.
func (r Run) OnlyReplays() bool { return r.Terms.Playback != nil && r.Terms.Playback.LiveFrom == 0 }

// Take is what a replay needs to know of a run, beside its checkpoints and its recording.
type Take struct {
	ID   string `json:"id"`
	Task string `json:"task"`
	Choice
	Mode         Mode              `json:"mode"`
	Env          map[string]string `json:"env,omitempty"`
	OutputSchema json.RawMessage   `json:"outputSchema,omitempty"`
	Silence      Duration          `json:"silence,omitempty"`
	Tools        []string          `json:"tools,omitempty"`
	// Secrets names those that the request gave, and Setup is the command that it gave to prepare its first repo.
	Secrets []string `json:"secrets,omitempty"`
	Setup   string   `json:"setup,omitempty"`
	// Denied are the actions that were refused, by a rule or by a person.
	Denied []DeniedAction `json:"denied,omitempty"`
	Steers []PastSteer    `json:"steers,omitempty"`
	Steps  []ToolStep     `json:"steps"`
	// Finished is set if the agent ended its last turn by itself.
	Finished  bool           `json:"finished,omitempty"`
	Subagents []PastSubagent `json:"subagents,omitempty"`
}

// PastSteer is a message that an agent got once it had made AfterStep tool calls.
type PastSteer struct {
	AfterStep int    `json:"afterStep"`
	Text      string `json:"text"`
}

// PastSubagent names the Take of a subagent, and the task that it had.
type PastSubagent struct {
	ID   string `json:"id"`
	Task string `json:"task"`
}

// RecordedKind says what a Recorded holds.
type RecordedKind string

// The kinds of recorded entry.
const (
	RecordedReply  RecordedKind = "reply"
	RecordedAnswer RecordedKind = "answer"
	// RecordedTake is the Take of a run that another installation made.
	RecordedTake RecordedKind = "take"
)

// Recorded is one entry of a run's recording: a model's reply, or the answer of a tool outside the sandbox.
type Recorded struct {
	// Seq counts the run's entries from 1.
	Seq  int          `json:"seq"`
	Kind RecordedKind `json:"kind"`
	// Key says what the entry answers. A replay asks under the same key.
	Key string `json:"key,omitempty"`
	// Digest identifies the very request, so that one which was sent again can be told from the next.
	Digest      string `json:"digest,omitempty"`
	ContentType string `json:"contentType,omitempty"`
	// Source, in a replay's own recording, is the Seq of the entry that was played.
	Source int `json:"source,omitempty"`
}

// Comparison is how a replay went, beside its original.
type Comparison struct {
	// Of is the id of the original. Compared counts the steps that were the same in both.
	Of       string `json:"of"`
	Compared int    `json:"compared"`
	// Divergence is the first difference. It is nil if the replay reproduces the original.
	Divergence *Divergence `json:"divergence,omitempty"`
	// HeldBack lists the steps that were kept from the network or an upstream. Whether they succeeded is not compared.
	HeldBack []int `json:"heldBack,omitempty"`
	// CutShort lists the steps that never returned in the original, and so are not compared.
	CutShort []int `json:"cutShort,omitempty"`
}

// Divergence is a step at which a replay differs from its original.
type Divergence struct {
	Step   int    `json:"step"`
	Reason string `json:"reason"`
}

// Bisection is the search for the step of a run that broke a check.
type Bisection struct {
	ID    string `json:"id"`
	RunID string `json:"runId"`
	Check string `json:"check"`
	// Probes are the runs of the check so far.
	Probes []Probe `json:"probes,omitempty"`
	Done   bool    `json:"done"`
	// FirstBad is the step that was looked for. If there is none, Problem says why.
	FirstBad int    `json:"firstBad,omitempty"`
	Problem  string `json:"problem,omitempty"`
}

// Probe is one run of a check, on the files as they were after a step.
type Probe struct {
	Step   int  `json:"step"`
	Passed bool `json:"passed"`
	// Output is the end of what a failed check printed.
	Output string `json:"output,omitempty"`
}
