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
	// Origin is set if the space starts from a step of a run, and not from its repos as they are.
	Origin *ForkOrigin `json:"origin,omitempty"`
	// MakerID is the user who made the space. If the space is Private, only that user and the owner can see it.
	MakerID string `json:"makerId,omitempty"`
	Private bool   `json:"private,omitempty"`
	// AgentID is the space's default agent. Choice is the adapter and model that were last asked for in this space.
	AgentID string `json:"agentId"`
	Choice  Choice `json:"choice,omitzero"`
	// CheckerID is the agent that reviews every other agent's run here.
	CheckerID string `json:"checkerId,omitempty"`
	// Host is the host that has the space's worktrees. It is empty until the first provisioning.
	Host string `json:"host,omitempty"`
	// Moved is set from when the space is given to another host until it has been rebuilt there.
	Moved bool `json:"moved,omitempty"`
	// UnreachableFrom names the hosts that could not reach the space's repos. The space is not given to them again.
	UnreachableFrom []string `json:"shunned,omitempty"`
	// Turns counts the chains that have ever joined the space's queue, and Messages counts its messages.
	Turns    int64 `json:"turns"`
	Messages int64 `json:"messages"`
	// HasAttachments is set once a message of the space has had any.
	HasAttachments bool     `json:"hasAttachments,omitempty"`
	Todo           []string `json:"todo,omitempty"`
	Digest         Digest   `json:"digest,omitzero"`
	// TakeOver is set while a person has taken the space over.
	TakeOver *TakeOver `json:"takeOver,omitempty"`
	Deleted  bool      `json:"deleted,omitempty"`
	// Purged is set once the saved work of a deleted space has been deleted too.
	Purged    bool      `json:"purged,omitempty"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// Digest is the summary that /compact made. Prompts have it in place of the messages up to and including Turn.
type Digest struct {
	Turn int64  `json:"turn"`
	Text string `json:"text"`
}

// TakeOver records that a person is working in a space's worktrees. The space's runs wait until it is handed back.
type TakeOver struct {
	ID string `json:"id"`
	By string `json:"by"`
	// ForSync is set if no person is at work, and the server holds the space while it rebases its work.
	ForSync bool `json:"forSync,omitempty"`
	// Still is set once the space's agents have all paused or ended. Before is the state of the worktrees at that
	// moment, from which the agent is later told what the person changed.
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
	// Unlisted keeps a message out of the conversation. It is set on a subagent's messages, and on the extra copies
	// of a message that went to several agents.
	Unlisted bool `json:"unlisted,omitempty"`
	// Held is set if the message came too late for its chain and started no run. It is left for the space's next run.
	Held bool `json:"held,omitempty"`
	// Queued is set until an agent has the message in its conversation.
	Queued    bool   `json:"queued,omitempty"`
	Author    string `json:"author"`
	FromAgent bool   `json:"fromAgent,omitempty"`
	Text      string `json:"text"`
	// Directive is what the agent is told in place of Text, when that is a command.
	Directive   string       `json:"directive,omitempty"`
	Attachments []Attachment `json:"attachments,omitempty"`
	Time        time.Time    `json:"time"`
}

// Spoken returns the text that the agent gets for the message.
func (m Message) Spoken() string { return cmp.Or(m.Directive, m.Text) }

// Session is a conversation that an adapter can resume in a space.
type Session struct {
	ID string `json:"id"`
	// Key must equal a run's SessionKey for that run to resume the session.
	Key string `json:"key"`
	// Turn is the last turn whose messages the session has seen.
	Turn int64 `json:"turn"`
	// Floor is the Seq of the first message that the session has seen.
	Floor int64 `json:"floor"`
}

// SessionKey returns the Key of the sessions that the run can resume. It changes with the adapter, its command, the
// mode and the space's digest.
func (l Log) SessionKey(space Space) string {
	return fmt.Sprintf("%s %q %s %d", l.Adapter, l.Command, l.Mode, space.Digest.Turn)
}

// Prompt is what an agent is given at launch.
type Prompt struct {
	// System stays byte-identical between an agent's runs in a space, so that provider caches hit.
	System string `json:"system"`
	// Opening is the first message. It has the parts of the prompt that differ from run to run, and the task.
	Opening string `json:"opening"`
}
