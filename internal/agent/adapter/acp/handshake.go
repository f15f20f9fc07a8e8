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

// Open returns the initialize request. It offers the agent no file system and no terminal, so the agent uses its own inside the sandbox.
func (c *codec) Open() []byte {
	return request{sdk.AgentMethodInitialize, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		ClientInfo:      &sdk.Implementation{Name: "dispatch", Version: "1"},
	}}.message(firstID).line()
}

// handshake handles the response to one step of the handshake, and starts the next step or reports the failure.
func (c *codec) handshake(m message) {
	var err error
	switch c.stage {
	case initializing:
		err = c.initialized(m)
	case opening:
		err = c.opened(m)
	default:
		err = c.configured(m)
	}
	if err == nil {
		return
	}
	failure := run.Failf(run.SandboxInfrastructure, "the ACP agent did not start: %v", err)
	if c.stage == opening && c.launch.Resume != "" {
		failure = run.Failf(run.ProcessLost, "the ACP agent cannot continue its session: %v", err)
		failure.Code = adapter.CodeSessionLost
	}
	c.reportIdle(adapter.Idle{Failure: failure})
}

// initialized handles the response to initialize, and opens the session.
func (c *codec) initialized(m message) error {
	var hello sdk.InitializeResponse
	if err := m.result(&hello); err != nil {
		return err
	}
	if hello.ProtocolVersion != sdk.ProtocolVersionNumber {
		return fmt.Errorf("it speaks version %d of the protocol: install a release that speaks version %d",
			hello.ProtocolVersion, sdk.ProtocolVersionNumber)
	}
	c.agent = hello.AgentCapabilities
	c.stage = opening
	return c.openSession()
}

// openSession asks for a new session or for the one to resume, and chooses how the agent gets the system prompt.
func (c *codec) openSession() error {
	create := sdk.NewSessionRequest{Cwd: c.launch.Dir, McpServers: c.servers()}
	if c.preset.sessionMeta != nil {
		create.Meta = c.preset.sessionMeta(c.launch)
	}
	switch {
	case c.launch.System == "" || c.preset.configuresSystem:
		// There is nothing to pass on.
	case c.agent.SessionCapabilities.SystemPrompt != nil:
		create.SystemPrompt = &sdk.SystemPrompt{Mode: "append", Content: []sdk.ContentBlock{sdk.TextBlock(c.launch.System)}}
	case c.launch.Resume == "" || c.preset.habits.Forgets:
		// The agent takes no system prompt, so it goes before the first message. A resumed session already has it.
		c.preface = c.launch.System
	}

	// session/resume takes the same parameters as session/load. It is preferred because it does not replay the history.
	c.session = sdk.SessionId(c.launch.Resume)
	load := sdk.LoadSessionRequest{
		SessionId: c.session, Cwd: create.Cwd, McpServers: create.McpServers, Meta: create.Meta, SystemPrompt: create.SystemPrompt,
	}
	switch {
	case c.session == "":
		c.send(opening, request{sdk.AgentMethodSessionNew, create})
	case c.agent.SessionCapabilities.Resume != nil:
		c.send(opening, request{sdk.AgentMethodSessionResume, load})
	case c.agent.LoadSession:
		c.send(opening, request{sdk.AgentMethodSessionLoad, load})
	default:
		return errors.New("it does not load sessions")
	}
	return nil
}

// servers returns the MCP servers to name in the session. The protocol requires a list even if it is empty.
func (c *codec) servers() []sdk.McpServer {
	servers := []sdk.McpServer{}
	endpoints := c.launch.MCPEndpoints()
	switch {
	case len(endpoints) == 0 || c.preset.configuresServer:
	case !c.agent.McpCapabilities.Http:
		c.event(run.Debug("noServerTools", "the agent does not reach MCP servers over HTTP, so it has none of Dispatch's tools, and no other server's"))
	default:
		for _, endpoint := range endpoints {
			servers = append(servers, sdk.McpServer{Http: &sdk.McpServerHttpInline{
				Type: "http", Name: endpoint.Name, Url: endpoint.URL,
				Headers: []sdk.HttpHeader{{Name: "Authorization", Value: "Bearer " + c.launch.Token}},
			}})
		}
	}
	return servers
}

// opened handles the response to the request for a session.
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
	case c.preset.afterOpen != nil:
		c.send(configuring, c.preset.afterOpen(c.launch, c.session))
	default:
		c.ready()
	}
	return nil
}

// configured handles the response to the preset's afterOpen request.
func (c *codec) configured(m message) error {
	var ignored json.RawMessage
	if err := m.result(&ignored); err != nil {
		return err
	}
	c.ready()
	return nil
}

// ready ends the handshake. It reports the session only if the agent can resume it later.
func (c *codec) ready() {
	ready := adapter.Ready{Habits: c.preset.habits}
	if c.agent.LoadSession || c.agent.SessionCapabilities.Resume != nil {
		ready.Session = string(c.session)
	}
	c.stage = idle
	c.signal(adapter.Signal{Ready: &ready})
}
