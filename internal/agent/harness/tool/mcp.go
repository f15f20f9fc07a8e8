package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// server is the gateway's MCP endpoint.
type server struct {
	endpoint, token string
	transport       http.RoundTripper
	firstWait       time.Duration
}

// Served lists the gateway's tools, and returns those that the launch names, sorted by name.
// A failed request is retried, first after firstWait.
func Served(ctx context.Context, launch adapter.Launch, firstWait time.Duration) ([]Tool, error) {
	if len(launch.ServerTools) == 0 {
		return nil, nil
	}
	s := server{
		endpoint:  launch.Gateway + "/mcp",
		token:     launch.Token,
		transport: &http.Transport{DisableKeepAlives: true},
		firstWait: firstWait,
	}
	var tools []Tool
	err := s.retry(ctx, func(session *mcp.ClientSession) error {
		tools = nil
		for listed, err := range session.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			schema, err := json.Marshal(listed.InputSchema)
			if err != nil {
				return fmt.Errorf("encode the schema of %s: %w", listed.Name, err)
			}
			schema = nullableType.ReplaceAll(schema, []byte(`"type":$1`))
			if slices.Contains(launch.ServerTools, listed.Name) {
				tools = append(tools, s.tool(chat.Tool{Name: listed.Name, Description: listed.Description, Schema: schema}))
			}
		}
		return nil
	})
	slices.SortFunc(tools, func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
	return tools, err
}

// tool returns a Tool that forwards its calls to the gateway, which validates the arguments.
func (s server) tool(spec chat.Tool) Tool {
	return Tool{Tool: spec, Prepare: func(arguments string) (Job, error) {
		return Job{
			Action:     run.Action{Kind: run.ActionServer, Tool: spec.Name},
			Concurrent: spec.Name == run.ToolTask,
			Run: func(ctx context.Context, caller Caller) (chat.Result, error) {
				return s.call(ctx, caller.ID, spec.Name, json.RawMessage(arguments))
			},
		}, checkObject(arguments, nil)
	}}
}

func (s server) call(ctx context.Context, id, name string, arguments json.RawMessage) (chat.Result, error) {
	var answer *mcp.CallToolResult
	if err := s.retry(ctx, func(session *mcp.ClientSession) (err error) {
		answer, err = session.CallTool(ctx, &mcp.CallToolParams{Meta: mcp.Meta{CallIDKey: id}, Name: name, Arguments: arguments})
		return err
	}); err != nil {
		return chat.Result{}, err
	}
	var texts []string
	for _, part := range answer.Content {
		if text, ok := part.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	return chat.Result{Text: strings.Join(texts, "\n"), IsError: answer.IsError}, nil
}

// RetryPolicy is the harness's schedule for repeating a request, to the model or to the gateway's tools:
// five tries, with waits that double from firstWait.
func RetryPolicy(firstWait time.Duration) retry.Policy {
	return retry.Policy{Delay: firstWait, MaxDelay: 8 * firstWait, Jitter: 0.25, MaxTries: 5}
}

// retry runs work, and repeats it if the connection is lost. The server's tools are all safe to call again.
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
