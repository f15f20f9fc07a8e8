package harness_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dispatch/dispatch/internal/agent/harness/tool"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

func TestServerToolsOverlapAndSurviveACut(t *testing.T) {
	var both sync.WaitGroup
	both.Add(2)
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "task"}, func(_ context.Context, req *mcp.CallToolRequest, in struct {
		Prompt string   `json:"prompt"`
		Files  []string `json:"files,omitempty"`
	}) (*mcp.CallToolResult, any, error) {
		both.Done()
		both.Wait()
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(in.Prompt, req.Params.Meta[tool.CallIDKey])}}}, nil, nil
	})
	serve := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	var calls atomic.Int32
	task := scripted.Call{Name: "task", Arguments: map[string]any{"prompt": "did "}}
	model := script(scripted.Step{Calls: []scripted.Call{task, task}})
	launch := newLaunch(t, claude, model, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		equal(t, r.Header.Get("Authorization"), "Bearer "+token)
		if r.Header.Get("Mcp-Method") == "tools/call" {
			switch calls.Add(1) {
			case 1:
				w.Header().Set("Content-Type", "text/event-stream")
				_ = http.NewResponseController(w).Flush()
				panic(http.ErrAbortHandler)
			case 2:
				panic(http.ErrAbortHandler)
			}
		}
		serve.ServeHTTP(w, r)
	}))
	launch.ServerTools, launch.ReadOnly, launch.NoShell = []string{"task"}, true, true
	d := start(t, launch)
	d.say("task", "go")
	gate := d.until(isGate).Gate
	equal(t, gate.Action.Kind, run.ActionServer)
	d.answer(gate)
	d.idle()
	equal(t, calls.Load(), 4)
	equal(t, strings.Join(last(model).Tools, " "), "read search find search_files web_fetch task")
	contains(t, string(last(model).Body), `"type":"array"`)
	equal(t, len(last(model).ToolResults), 2)
	for _, result := range last(model).ToolResults {
		equal(t, result.Text, "did "+result.ID)
	}
}
