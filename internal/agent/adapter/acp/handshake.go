package acp

import (
	"encoding/json"
	"errors"
	"fmt"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// firstID is the id of the request that Open returns.
const firstID = 1

// Open offers no file system and no terminal: the agent uses its own, inside the sandbox.
func (c *codec) Open() []byte {
	return request{sdk.AgentMethodInitialize, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		ClientInfo:      &sdk.Implementation{Name: "dispatch", Version: "1"},
	}}.message(firstID).line()
}

// handshake takes the answer to one step, and goes on to the next.
func (c *codec) handshake(m message) {
	var err error
	switch c.stage {
	case initializing:
		err = c.initialized(m)
	case opening:
		err = c.opened(m)
	default:
		if err = m.result(new(json.RawMessage)); err == nil {
			c.ready()
		}
	}
	if err == nil {
		return
	}
	failure := run.Failf(run.SandboxInfrastructure, "the ACP agent did not start: %v", err)
	if c.stage == opening && c.launch.Resume != "" {
		failure = run.Failf(run.ProcessLost, "the ACP agent cannot continue its session: %v", err)
		failure.Code = adapter.CodeSessionLost
	}
	c.idle(adapter.Idle{Failure: failure})
}

func (c *codec) initialized(m message) error {
	var hello sdk.InitializeResponse
	if err := m.result(&hello); err != nil {
		return err
	}
	if hello.ProtocolVersion != sdk.ProtocolVersionNumber {
		return fmt.Errorf("it speaks version %d of the protocol: install a release that speaks version %d",
			hello.ProtocolVersion, sdk.ProtocolVersionNumber)
	}
	c.agent, c.stage = hello.AgentCapabilities, opening
	return c.openSession()
}

func (c *codec) openSession() error {
	fresh := sdk.NewSessionRequest{Cwd: c.launch.Dir, McpServers: c.servers()}
	if c.preset.sessionMeta != nil {
		fresh.Meta = c.preset.sessionMeta(c.launch)
	}
	switch {
	case c.launch.System == "" || c.preset.configuresSystem:
	case c.agent.SessionCapabilities.SystemPrompt != nil:
		fresh.SystemPrompt = &sdk.SystemPrompt{Mode: "append", Content: []sdk.ContentBlock{sdk.TextBlock(c.launch.System)}}
	case c.launch.Resume == "" || c.preset.habits.Forgets:
		c.preface = c.launch.System
	}

	// A resume takes the parameters of a load, and spares the replay of history.
	c.session = sdk.SessionId(c.launch.Resume)
	old := sdk.LoadSessionRequest{
		SessionId: c.session, Cwd: fresh.Cwd, McpServers: fresh.McpServers, Meta: fresh.Meta, SystemPrompt: fresh.SystemPrompt,
	}
	switch {
	case c.session == "":
		c.ask(opening, request{sdk.AgentMethodSessionNew, fresh})
	case c.agent.SessionCapabilities.Resume != nil:
		c.ask(opening, request{sdk.AgentMethodSessionResume, old})
	case c.agent.LoadSession:
		c.ask(opening, request{sdk.AgentMethodSessionLoad, old})
	default:
		return errors.New("it does not load sessions")
	}
	return nil
}

func (c *codec) servers() []sdk.McpServer {
	switch {
	case len(c.launch.ServerTools) == 0 || c.preset.configuresServer:
	case !c.agent.McpCapabilities.Http:
		c.event(run.Debug("noServerTools", "the agent does not reach MCP servers over HTTP, so it has none of Dispatch's tools"))
	default:
		return []sdk.McpServer{{Http: &sdk.McpServerHttpInline{
			Type: "http", Name: serverName, Url: c.launch.Gateway + "/mcp",
			Headers: []sdk.HttpHeader{{Name: "Authorization", Value: "Bearer " + c.launch.Token}},
		}}}
	}
	return []sdk.McpServer{}
}

func (c *codec) opened(m message) error {
	// The answer to a load names no session, and may be null.
	var answer struct {
		Session sdk.SessionId `json:"sessionId"`
	}
	if err := m.result(&answer); err != nil {
		return err
	}
	if c.launch.Resume == "" {
		c.session = answer.Session
	}
	switch {
	case c.session == "":
		return errors.New("its new session has no id")
	case c.preset.tune != nil:
		c.ask(tuning, c.preset.tune(c.launch, c.session))
	default:
		c.ready()
	}
	return nil
}

func (c *codec) ready() {
	ready := adapter.Ready{Habits: c.preset.habits}
	if c.agent.LoadSession || c.agent.SessionCapabilities.Resume != nil {
		ready.Session = string(c.session)
	}
	c.stage = resting
	c.signal(adapter.Signal{Ready: &ready})
}
