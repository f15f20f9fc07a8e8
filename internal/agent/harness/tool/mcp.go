package tool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/platform/retry"
)

const (
	// CallIDKey is the key of the tool call's ID in a request's _meta. It lets the server recognise a repeated request.
	CallIDKey = "dispatch/callId"
	// longCall is how long a call must have lasted for a lost connection not to count against the limit of tries.
	// A call that waits for a human may outlast any number of server restarts.
	longCall = 10 * time.Second
)

// nullableType matches the schema that the MCP SDK gives a Go slice or pointer. It is reduced to one type, because Gemini refuses a list.
var nullableType = regexp.MustCompile(`"type":\["null",("\w+")\]`)

// maxToolName is the length of the longest name of a tool that every provider accepts.
const maxToolName = 64

var unfitInToolName = regexp.MustCompile(`[^\w-]`)

// server is one of the gateway's MCP endpoints.
type server struct {
	// name is empty for Dispatch's own server, and otherwise names the server that the gateway passes calls on to.
	name            string
	endpoint, token string
	transport       http.RoundTripper
	firstWait       time.Duration
}

// Served lists the tools that the gateway serves: those of Dispatch's that the launch names, and then those of each other MCP server.
// A failed request is retried, first after firstWait.
func Served(ctx context.Context, launch adapter.Launch, firstWait time.Duration) ([]Tool, error) {
	var tools []Tool
	for _, endpoint := range launch.MCPEndpoints() {
		s := server{endpoint: endpoint.URL, token: launch.Token, transport: &http.Transport{DisableKeepAlives: true}, firstWait: firstWait}
		if endpoint.Name != team.OwnMCPServer {
			s.name = endpoint.Name
		}
		listed, err := s.list(ctx)
		if err != nil {
			return nil, err
		}
		for _, spec := range listed {
			if s.name != "" || slices.Contains(launch.ServerTools, spec.Name) {
				tools = append(tools, s.tool(spec))
			}
		}
	}
	return tools, nil
}

// list returns the server's tools, sorted by name.
func (s server) list(ctx context.Context) (specs []chat.Tool, err error) {
	err = s.retry(ctx, func(session *mcp.ClientSession) error {
		specs = nil
		for listed, err := range session.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			schema, err := json.Marshal(listed.InputSchema)
			if err != nil {
				return fmt.Errorf("encode the schema of %s: %w", listed.Name, err)
			}
			schema = nullableType.ReplaceAll(schema, []byte(`"type":$1`))
			specs = append(specs, chat.Tool{Name: listed.Name, Description: listed.Description, Schema: schema})
		}
		return nil
	})
	slices.SortFunc(specs, func(a, b chat.Tool) int { return strings.Compare(a.Name, b.Name) })
	return specs, err
}

// tool returns a Tool that forwards its calls to the gateway, which validates the arguments.
func (s server) tool(spec chat.Tool) Tool {
	name := spec.Name
	action := run.Action{Kind: run.ActionServer, Tool: name}
	if s.name != "" {
		action = run.Action{Kind: run.ActionMCP, Tool: run.MCPTool(s.name, name)}
		spec.Name = fitToolName(action.Tool)
	}
	return Tool{Tool: spec, Prepare: func(arguments string) (Job, error) {
		return Job{
			Action:     action,
			Concurrent: spec.Name == run.ToolTask,
			Run: func(ctx context.Context, caller Caller) (chat.Result, error) {
				return s.call(ctx, caller.ID, name, json.RawMessage(arguments))
			},
		}, checkObject(arguments, nil)
	}}
}

// fitToolName returns a name that every provider accepts. One that has to be changed ends in a hash, so that it stays unique.
func fitToolName(name string) string {
	fit := unfitInToolName.ReplaceAllString(name, "_")
	if fit == name && len(name) <= maxToolName {
		return name
	}
	hash := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(name)))
	return fit[:min(len(fit), maxToolName-len(hash))] + hash
}

func (s server) call(ctx context.Context, id, name string, arguments json.RawMessage) (chat.Result, error) {
	var answer *mcp.CallToolResult
	var callErr error
	err := s.retry(ctx, func(session *mcp.ClientSession) error {
		answer, callErr = session.CallTool(ctx, &mcp.CallToolParams{Meta: mcp.Meta{CallIDKey: id}, Name: name, Arguments: arguments})
		if s.name != "" {
			return nil // Only Dispatch's own tools are known to be safe to call again.
		}
		return callErr
	})
	switch {
	case err != nil:
		return chat.Result{}, err
	case callErr != nil && !isServerError(callErr):
		return chat.Result{}, fmt.Errorf("the call was cut off, and may or may not have taken effect: %w", callErr)
	case callErr != nil:
		return chat.Result{}, callErr
	}
	return resultOf(answer), nil
}

// resultOf returns the texts of an MCP tool's answer, and its first image.
func resultOf(answer *mcp.CallToolResult) chat.Result {
	result := chat.Result{IsError: answer.IsError}
	var texts []string
	for _, part := range answer.Content {
		switch part := part.(type) {
		case *mcp.TextContent:
			texts = append(texts, part.Text)
		case *mcp.ResourceLink:
			texts = append(texts, part.URI)
		case *mcp.EmbeddedResource:
			if part.Resource != nil {
				texts = append(texts, cmp.Or(part.Resource.Text, part.Resource.URI))
			}
		case *mcp.ImageContent:
			shown, err := readImage("the tool's image", http.DetectContentType(part.Data), bytes.NewReader(part.Data))
			switch {
			case err != nil:
				texts = append(texts, "["+err.Error()+"]")
			case result.Image != nil:
				texts = append(texts, "[A further image is not shown.]")
			default:
				result.Image = shown.Image
			}
		default:
			texts = append(texts, "[A part that is neither text nor an image is not shown.]")
		}
	}
	if len(texts) == 0 && answer.StructuredContent != nil {
		structured, _ := json.Marshal(answer.StructuredContent) // It was decoded from JSON.
		texts = append(texts, string(structured))
	}
	result.Text = strings.Join(texts, "\n")
	return result
}

// RetryPolicy is the harness's schedule for repeating a request, to the model or to the gateway's tools:
// five tries, with waits that double from firstWait.
func RetryPolicy(firstWait time.Duration) retry.Policy {
	return retry.Policy{Delay: firstWait, MaxDelay: 8 * firstWait, Jitter: 0.25, MaxTries: 5}
}

// retry runs work, and repeats it if the connection is lost.
func (s server) retry(ctx context.Context, work func(*mcp.ClientSession) error) error {
	policy := RetryPolicy(s.firstWait)
	policy.ResetAfter = longCall
	policy.Retryable = func(err error) bool { return !isServerError(err) }
	return policy.Do(ctx, func() error { return s.withSession(ctx, work) })
}

// withSession runs work in a new MCP session. Sessions are not reused, because a lost connection ends one for good.
func (s server) withSession(ctx context.Context, work func(*mcp.ClientSession) error) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "dispatch-agent", Version: "1"}, nil)
	transport := &mcp.StreamableClientTransport{
		Endpoint:             s.endpoint,
		HTTPClient:           &http.Client{Transport: s},
		DisableStandaloneSSE: true,
		MaxRetries:           -1,
	}
	session, err := client.Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	return work(session)
}

// isServerError reports whether the server itself answered with an error. The SDK reports
// a failed transport as a JSON-RPC error too, but with a code from -32099 to -32000.
func isServerError(err error) bool {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && (refusal.Code > -32000 || refusal.Code < -32099)
}

// RoundTrip adds the run's token.
func (s server) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+s.token)
	return s.transport.RoundTrip(req)
}
