package harness_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dispatch/dispatch/internal/harness/tool"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/scripted"
)

// canned serves the first requests with the given bodies, as streams or else as HTTP 400, and hands on the rest.
func canned(rest http.Handler, bodies ...string) http.Handler {
	var served atomic.Int32
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch i := int(served.Add(1)) - 1; {
		case i >= len(bodies):
			rest.ServeHTTP(w, r)
		case strings.Contains(bodies[i], "data: "):
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, bodies[i])
		default:
			http.Error(w, fmt.Sprintf(`{"error":{"message":%q}}`, bodies[i]), http.StatusBadRequest)
		}
	})
}

func chunk(delta, finish string) string {
	return fmt.Sprintf("data: {\"choices\":[{\"delta\":%s,\"finish_reason\":%q}]}\n\n", delta, finish)
}

func callChunk(id, arguments, finish string) string {
	return chunk(fmt.Sprintf(`{"tool_calls":[{"index":0,"id":%q,"function":{"name":"bash","arguments":%q}}]}`, id, arguments), finish)
}

func TestRepeatedAndMissingCallIDs(t *testing.T) {
	const echo = `{"command":"echo hi"}`
	model := script()
	d := start(t, newLaunch(t, gpt, canned(model,
		chunk(`{"reasoning":"Hm."}`, "")+callChunk("0", echo, "")+callChunk("0", echo, "")+callChunk("", echo, "stop"),
		chunk(`{"reasoning_details":[{"type":"reasoning.text","text":"a"}]}`, "")+
			chunk(`{"reasoning_details":[{"type":"reasoning.text","text":"b","signature":"sig"}]}`, "")+
			callChunk("0", `{"command":`, "tool_calls")), nil))
	d.succeed("go")
	ids := map[string]bool{}
	for _, call := range d.events(run.EventToolCall, "") {
		ids[call.ID] = true
	}
	equal(t, len(ids), 4)
	equal(t, strings.Count(d.outline(), "gate"), 3)
	equal(t, d.text(run.EventThinking), "Hm.")
	contains(t, last(model).ToolResults[3].Text, "JSON object")
	contains(t, string(last(model).Body), `"reasoning":"Hm."`, `"text":"ab","signature":"sig"`)
}

func TestACutReplyIsContinuedAndItsCallNeverRuns(t *testing.T) {
	event := func(kind, rest string) string {
		return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, rest)
	}
	onBothAPIs(t, func(t *testing.T, name run.Model) {
		cut := chunk(`{"content":"First "}`, "") + callChunk("a", `{"command":"rm -r build"}`, "length")
		if name == claude {
			cut = event("content_block_start", `,"index":0,"content_block":{"type":"text","text":"First "}`) +
				event("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":"a","name":"bash","input":{}}`) +
				event("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":"{\"command\":\"rm"}`) +
				event("message_delta", `,"delta":{"stop_reason":"max_tokens"}`) + event("message_stop", "")
		}
		model := script()
		d := start(t, newLaunch(t, name, canned(model, cut), nil))
		d.succeed("go")
		equal(t, d.outline(), "taken idle")
		equal(t, d.text(run.EventText), "First "+scripted.EndText)
		contains(t, last(model).UserTexts[1], "output limit")

		d = start(t, newLaunch(t, name, canned(model, cut, cut, cut, cut, cut), nil))
		contains(t, d.ask("go").Failure.Message, "output limit")
	})
}

func TestRejectedParametersAreGivenUp(t *testing.T) {
	model := script()
	start(t, newLaunch(t, claude, canned(model, "adaptive thinking is not supported on this model", "max_tokens: 32000 > 16000"), nil)).succeed("go")
	contains(t, string(last(model).Body), `"max_tokens":16000`, `"budget_tokens":8000`)

	start(t, newLaunch(t, gpt, canned(model, "unknown field stream_options", "tools need reasoning_effort to be none"), nil)).succeed("go")
	equal(t, strings.Contains(string(last(model).Body), "stream_options"), false)
	contains(t, string(last(model).Body), `"reasoning_effort":"none"`)
}

func TestImagesReachTheModelUnlessRefused(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, name run.Model) {
		model := script(
			scripted.Step{Calls: []scripted.Call{{Name: "read", Arguments: map[string]any{"path": "a.png"}}}},
			scripted.Step{Text: "Seen.", Faults: []scripted.Fault{{Status: 400, Message: "could not process image"}}})
		launch := newLaunch(t, name, model, nil)
		must(t, os.WriteFile(filepath.Join(launch.Dir, "a.png"), []byte("\x89PNG\r\n\x1a\n\x00"), 0o600))
		start(t, launch).succeed("go")
		contains(t, string(model.Requests()[1].Body), "iVBORw0KGgoA")
		contains(t, last(model).ToolResults[0].Text, "not shown")
	})
}

func TestServerToolsOverlapAndSurviveACut(t *testing.T) {
	var both sync.WaitGroup
	both.Add(2)
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "task"}, func(_ context.Context, req *mcp.CallToolRequest, in struct {
		Prompt string `json:"prompt"`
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
	equal(t, strings.Join(last(model).Tools, " "), "read search find search_files task")
	equal(t, len(last(model).ToolResults), 2)
	for _, result := range last(model).ToolResults {
		equal(t, result.Text, "did "+result.ID)
	}
}
