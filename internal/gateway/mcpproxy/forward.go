package mcpproxy

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/tape"
	"github.com/tidwall/sjson"
)

// readResource is the tool's name under which the policy judges the reading of a resource.
const readResource = "read_resource"

// forward answers the requests that are for the real server. The MCP library answers all others, such as the handshake.
func (p *Proxy) forward(ctx context.Context, u *upstream, request mcp.Request) (result mcp.Result, handled bool, err error) {
	switch request := request.(type) {
	case *mcp.ListToolsRequest:
		result, err = tape.Answer(ctx, p.tapeOf(u), ToolsKey+u.Name, func() (*mcp.ListToolsResult, error) {
			listed := &mcp.ListToolsResult{Tools: []*mcp.Tool{}}
			if s := u.lastSession(ctx); s != nil {
				listed.Tools = append(listed.Tools, s.tools...)
			}
			return masked(p.config.Secrets, listed, nil)
		})
	case *mcp.CallToolRequest:
		key := tape.Key("mcp call "+run.MCPTool(u.Name, request.Params.Name), request.Params.Arguments)
		result, err = tape.Answer(ctx, p.tapeOf(u), key, func() (*mcp.CallToolResult, error) {
			return masked(p.config.Secrets, p.callTool(ctx, u, request.Params), nil)
		})
	case *mcp.ListResourcesRequest:
		if p.tapeOf(u).Playing() {
			return nil, false, nil
		}
		s := u.lastSession(ctx)
		if s == nil || s.InitializeResult().Capabilities == nil || s.InitializeResult().Capabilities.Resources == nil {
			return nil, false, nil
		}
		var params mcp.ListResourcesParams
		if request.Params != nil {
			params.Cursor = request.Params.Cursor
		}
		listed, listErr := s.ListResources(ctx, &params)
		result, err = masked(p.config.Secrets, listed, listErr)
	case *mcp.ReadResourceRequest:
		result, err = tape.Answer(ctx, p.tapeOf(u), tape.Key("mcp read "+u.Name, []byte(request.Params.URI)), func() (*mcp.ReadResourceResult, error) {
			return p.readResource(ctx, u, request.Params.URI)
		})
	default:
		return nil, false, nil
	}
	return result, true, err
}

// callTool passes a call on, once. Any failure becomes a result that the model can read.
func (p *Proxy) callTool(ctx context.Context, u *upstream, params *mcp.CallToolParamsRaw) *mcp.CallToolResult {
	failed := func(err error) *mcp.CallToolResult {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: p.config.Secrets.Text(err.Error())}}}
	}
	s, err := u.connect(ctx)
	if err != nil {
		return failed(err)
	}

	arguments := params.Arguments
	if len(arguments) == 0 {
		arguments = json.RawMessage("{}")
	}
	var result *mcp.CallToolResult
	action := run.Action{Kind: run.ActionMCP, Tool: run.MCPTool(u.Name, params.Name), Outside: u.Outside && !s.onlyReads(params.Name)}
	err = p.permitted(ctx, action, string(arguments), func() error {
		answer, err := s.CallTool(ctx, &mcp.CallToolParams{Name: params.Name, Arguments: arguments})
		if _, refused := errors.AsType[*jsonrpc.Error](err); err != nil && (!refused || s.hasEnded()) {
			err = fmt.Errorf("the call was cut off, and may or may not have taken effect: %w%s", err, s.complaint())
		}
		result, err = masked(p.config.Secrets, answer, err)
		return err
	})
	if err != nil {
		return failed(err)
	}
	result.Meta = nil
	return result
}

func (p *Proxy) readResource(ctx context.Context, u *upstream, uri string) (result *mcp.ReadResourceResult, err error) {
	s, err := u.connect(ctx)
	if err != nil {
		return nil, err
	}
	err = p.permitted(ctx, run.Action{Kind: run.ActionMCP, Tool: run.MCPTool(u.Name, readResource)}, uri, func() error {
		answer, err := s.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri})
		result, err = masked(p.config.Secrets, answer, err)
		return err
	})
	return result, err
}

// permitted puts a call to the policy and, if it may happen, records it and makes it.
// An agent can reach this server without passing the driver's gate, so neither can be left to the driver.
func (p *Proxy) permitted(ctx context.Context, action run.Action, arguments string, call func() error) error {
	action.Command = run.Clip(p.config.Secrets.Text(arguments), 4<<10)
	asked := approval.Request{Key: fmt.Sprintf("mcp %s %x", action.Tool, sha256.Sum256([]byte(arguments))), Action: action}
	if err := p.config.Guard.Permit(ctx, asked); err != nil {
		return err
	}
	event := run.Debug(run.CodeMCPCall, "%s %s", action.Tool, run.Headline(action.Command, 200))
	event.Name = action.Tool
	p.config.Called(event)

	err := call()
	if ctx.Err() == nil {
		p.config.Guard.Done(ctx, asked)
	}
	return err
}

// masked returns a copy of a server's answer, or of its error, without the secrets.
func masked[T any](secrets mask.Masker, answer *T, err error) (*T, error) {
	if err != nil {
		return nil, errors.New(secrets.Text(err.Error()))
	}
	encoded, err := json.Marshal(answer)
	if err != nil {
		return nil, fmt.Errorf("encode the server's answer: %w", err)
	}
	// The agent may speak a newer version of the protocol than the server does, which requires these fields.
	// Setting a string under a plain key of an object cannot fail.
	encoded, _ = sjson.SetBytes(encoded, "resultType", "complete")
	encoded, _ = sjson.SetBytes(encoded, "cacheScope", "private")
	var clean T
	if err := json.Unmarshal(secrets.Line(encoded), &clean); err != nil {
		return nil, fmt.Errorf("mask the server's answer: %w", err)
	}
	return &clean, nil
}
