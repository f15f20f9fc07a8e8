package run

import (
	"cmp"
	"fmt"
	"time"
)

// Space is one conversation, with its own worktrees.
type Space struct {
	ID          string   `json:"id"`
	WorkspaceID string   `json:"workspaceId"`
	Name        string   `json:"name"`
	Mode        Mode     `json:"mode"`
	Repos       []Source `json:"repos,omitempty"`
	// MakerID is the user who made the space. A Private one is seen by that user and the owner alone.
	MakerID string `json:"makerId,omitempty"`
	Private bool   `json:"private,omitempty"`
	// AgentID is the default agent, and Choice what it was last asked to run on here.
	AgentID string `json:"agentId"`
	Choice  Choice `json:"choice,omitzero"`
	// CheckerID is the agent that reviews every other agent's run here.
	CheckerID string `json:"checkerId,omitempty"`
	// Host holds the worktrees. It is empty until the first provisioning.
	Host string `json:"host,omitempty"`
	// Moved is set until the space has been rebuilt on a new Host. Shunned are those that could not reach its repos.
	Moved           bool     `json:"moved,omitempty"`
	UnreachableFrom []string `json:"shunned,omitempty"`
	// Turns counts the chains that have joined the queue, and Messages the messages.
	Turns    int64    `json:"turns"`
	Messages int64    `json:"messages"`
	Todo     []string `json:"todo,omitempty"`
	Digest   Digest   `json:"digest,omitzero"`
	// TakeOver is set while a human has the space.
	TakeOver *TakeOver `json:"takeOver,omitempty"`
	Deleted  bool      `json:"deleted,omitempty"`
	// Purged is set once the saved work of a deleted space has been deleted too.
	Purged    bool      `json:"purged,omitempty"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// Digest stands in for a space's conversation, through a turn.
type Digest struct {
	Turn int64  `json:"turn"`
	Text string `json:"text"`
}

// TakeOver is a human's hold on a space.
type TakeOver struct {
	ID string `json:"id"`
	By string `json:"by"`
	// Still is set once no agent is at work, and Before is how the worktrees stood then.
	Still  bool   `json:"still,omitempty"`
	Before []Work `json:"before,omitempty"`
}

// Message is one entry of a space's conversation.
type Message struct {
	ID      string `json:"id"`
	SpaceID string `json:"spaceId"`
	// Seq counts the space's messages from 1. Turn is that of the chain that takes, or wrote, the message.
	Seq     int64  `json:"seq"`
	Turn    int64  `json:"turn"`
	ChainID string `json:"chainId,omitempty"`
	// Unlisted keeps a message out of the conversation: a subagent's, or the copy of one that went to several agents.
	Unlisted bool `json:"unlisted,omitempty"`
	// Queued is set until an agent has the message in its conversation.
	Queued    bool   `json:"queued,omitempty"`
	Author    string `json:"author"`
	FromAgent bool   `json:"fromAgent,omitempty"`
	Text      string `json:"text"`
	// Directive is what the agent is told in place of Text, when that is a command.
	Directive string    `json:"directive,omitempty"`
	Time      time.Time `json:"time"`
}

// Spoken is what the agent gets.
func (m Message) Spoken() string { return cmp.Or(m.Directive, m.Text) }

// Session is a conversation that an adapter can resume in a space.
type Session struct {
	ID string `json:"id"`
	// Key is all that must match for a resume: the adapter, its command, the mode and the digest.
	Key string `json:"key"`
	// Turn is the last turn whose messages the session has seen.
	Turn int64 `json:"turn"`
	// Floor is the seq of the first message that it has seen.
	Floor int64 `json:"floor"`
}

// SessionKey is the Key of the sessions that the run can resume.
func (l Log) SessionKey(space Space) string {
	return fmt.Sprintf("%s %q %s %d", l.Adapter, l.Command, l.Mode, space.Digest.Turn)
}

// Prompt is what an agent is given at launch.
type Prompt struct {
	// System stays byte-identical between an agent's runs in a space, so that provider caches hit.
	System string `json:"system"`
	// Opening is the first message: what is particular to this run, and the task.
	Opening string `json:"opening"`
}
