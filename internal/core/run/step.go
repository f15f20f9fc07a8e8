package run

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ToolStep is one tool call of a run, with what it changed.
type ToolStep struct {
	// Step counts the run's tool calls from 1.
	Step int    `json:"step"`
	Tool string `json:"tool"`
	// Input is the start of the call's arguments, on one line.
	Input string    `json:"input"`
	Time  time.Time `json:"time"`
	// CallID is the ID of the call's events, and EndSeq the Seq of its result. That is zero if it never returned.
	CallID string `json:"callId"`
	EndSeq int64  `json:"endSeq,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Outside is set if the step may have acted outside the sandbox, which no fork takes back.
	Outside bool `json:"outside,omitempty"`
	// HeldBack is set if a replay kept the step from reaching the network or an upstream.
	HeldBack bool `json:"heldBack,omitempty"`
	// CostMicros is that of the model calls since the step before.
	CostMicros int64 `json:"costMicros"`
	Changes
	// Trees has the id of each repo's git tree after the step. If the step has no checkpoint, NoCheckpoint says why.
	Trees        map[string]string `json:"trees,omitempty"`
	NoCheckpoint string            `json:"noCheckpoint,omitempty"`
}

// MaxChangedFiles is how many paths Changes names.
const MaxChangedFiles = 20

// Changes sums up the difference between two checkpoints.
type Changes struct {
	FilesChanged int      `json:"filesChanged"`
	Insertions   int      `json:"insertions"`
	Deletions    int      `json:"deletions"`
	Files        []string `json:"files,omitempty"`
	// Versions has, for each of Files, the start of the id of its new content.
	Versions map[string]string `json:"versions,omitempty"`
	// Head is the commit that HEAD has moved to, if it has moved.
	Head string `json:"head,omitempty"`
}

// Add takes in later changes.
func (c *Changes) Add(more Changes) {
	c.FilesChanged += more.FilesChanged
	c.Insertions += more.Insertions
	c.Deletions += more.Deletions
	for _, name := range more.Files[:min(len(more.Files), MaxChangedFiles-len(c.Files))] {
		if c.Versions == nil {
			c.Versions = map[string]string{}
		}
		c.Files = append(c.Files, name)
		c.Versions[name] = more.Versions[name]
	}
	c.Head = cmp.Or(more.Head, c.Head)
}

// Checkpoint records a space's trees after one step of a run. A step that changed nothing has none.
type Checkpoint struct {
	// Seq counts the run's checkpoints from 0. Step is 0 for the state before the first tool call.
	Seq  int       `json:"seq"`
	Step int       `json:"step"`
	Time time.Time `json:"time"`
	Changes
	Trees map[string]string `json:"trees,omitempty"`
	// Problem says why the trees could not be recorded. The checkpoint then has no content, and only marks the gap.
	Problem string `json:"problem,omitempty"`
	// Root is the space's folder as the agent saw it, and Session is the agent's id for its conversation.
	Root    string `json:"root,omitempty"`
	Session string `json:"session,omitempty"`
}

// CheckpointContent is what a checkpoint adds to those before it.
type CheckpointContent struct {
	// Manifest describes the repos, in the form of package worktree.
	Manifest json.RawMessage `json:"manifest"`
	// Packs has a git pack for each repo that has new objects, by its name.
	Packs map[string][]byte `json:"packs,omitempty"`
}

// ForkPoint names the moment just after one step of a run. Step 0 is before its first tool call.
type ForkPoint struct {
	Run  string `json:"run"`
	Step int    `json:"step"`
}

// ForkOrigin is where the files of a forked or replayed space come from.
type ForkOrigin struct {
	ForkPoint
	// Root is the folder in which that run's agent worked. The space's agents see their own files there, so that the
	// paths in its conversation still hold.
	Root string `json:"root"`
	// Replay is set if the space was made for a replay.
	Replay bool `json:"replay,omitempty"`
}

// StepRange is the steps From to To, both included.
type StepRange struct{ From, To int }

// ParseStepRange reads "N" or "A..B".
func ParseStepRange(text string) (StepRange, error) {
	first, last, isRange := strings.Cut(strings.TrimSpace(text), "..")
	if !isRange {
		last = first
	}
	from, fromErr := strconv.Atoi(first)
	to, toErr := strconv.Atoi(last)
	if fromErr != nil || toErr != nil || from < 1 || to < from {
		return StepRange{}, Invalidf("%q names no steps: write a number from 1, or a range such as 3..7", Headline(text, 40))
	}
	return StepRange{From: from, To: to}, nil
}

// BranchedFrom returns the id of the run that this one is a fork or a replay of, or "".
func (l Log) BranchedFrom() string {
	if l.ForkedFrom != nil {
		return l.ForkedFrom.Run
	}
	return l.ReplayOf
}

// Branching says for people which run this one is a fork or a replay of, or returns "".
func (l Log) Branching() string {
	switch {
	case l.ForkedFrom != nil:
		return fmt.Sprintf("fork of %s after step %d", ShortID(l.ForkedFrom.Run), l.ForkedFrom.Step)
	case l.ReplayOf != "":
		return "replay of " + ShortID(l.ReplayOf)
	}
	return ""
}
