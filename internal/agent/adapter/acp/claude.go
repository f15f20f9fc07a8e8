package acp

import (
	"encoding/json"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/claude"
)

// claudeCode is the preset for Claude Code behind its ACP bridge.
var claudeCode = preset{
	remedy:      "install it on the server's PATH with `npm install -g @agentclientprotocol/claude-agent-acp`",
	habits:      adapter.Habits{Yields: true},
	configure:   configureClaude,
	sessionMeta: claudeOptions,
	afterOpen: func(_ adapter.Launch, session sdk.SessionId) request {
		return request{sdk.AgentMethodSessionSetMode, sdk.SetSessionModeRequest{SessionId: session, ModeId: "default"}}
	},
}

func configureClaude(launch adapter.Launch) setup {
	return setup{files: claude.PluginFiles(launch), env: append(claude.Tuning(launch), "CLAUDE_CONFIG_DIR="+launch.Home+"/.claude-acp")}
}

// claudeOptions returns the options that the bridge passes to Claude Code when it opens a session.
func claudeOptions(launch adapter.Launch) sdk.Meta {
	tools := claude.ToolNames(launch)
	plugins := []object{}
	if len(launch.Setup.Skills) > 0 {
		plugins = append(plugins, object{"type": "local", "path": claude.PluginDir(launch)})
	}
	return sdk.Meta{"claudeCode": encode(object{
		"options": object{
			"model": launch.Model.Name(),
			// Without a title, Claude Code would spend a model call on making one up.
			"title":                           "Dispatch",
			"tools":                           tools,
			"settingSources":                  []string{},
			"strictMcpConfig":                 true,
			"allowDangerouslySkipPermissions": false,
			"settings":                        json.RawMessage(claude.Settings(launch, tools)),
			"agents":                          json.RawMessage(claude.Agents(launch)),
			"plugins":                         plugins,
		},
		// Only the raw stream events show that a reply was interrupted.
		"emitRawSDKMessages": []object{{"type": "stream_event"}},
	})}
}

// claudeStreamMethod is the notification that carries a claudeStreamEvent.
const claudeStreamMethod = "_claude/sdkMessage"

type claudeStreamEvent struct {
	Message struct {
		Event struct {
			Type  string `json:"type"`
			Index int    `json:"index"`
			Block struct {
				Type string `json:"type"`
			} `json:"content_block"`
		} `json:"event"`
		Abandoned *struct {
			From int `json:"from_block_index"`
		} `json:"abandoned_blocks"`
	} `json:"message"`
}

// claudeStream handles one of Claude Code's raw stream events. It voids the current reply if its last text or thinking was abandoned.
func (c *codec) claudeStream(params json.RawMessage) error {
	var notification claudeStreamEvent
	if err := json.Unmarshal(params, &notification); err != nil {
		return err
	}
	event := notification.Message.Event
	abandoned := notification.Message.Abandoned
	switch {
	case abandoned != nil && abandoned.From <= c.reply.lastBlock:
		c.voidReply()
	case event.Type == "message_start":
		c.nextReply()
	case event.Block.Type == "text" || event.Block.Type == "thinking":
		c.reply.lastBlock = event.Index
	}
	return nil
}
