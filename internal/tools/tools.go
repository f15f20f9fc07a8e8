// Package tools serves Dispatch's own tools over MCP. A handler is bound to one
// run, so no argument can reach another. Every tool is safe to call again,
// since an agent cannot know whether a call that was cut off took effect.
package tools

import (
	"context"
	"errors"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// maxRequestBytes keeps a run's deliverables well inside a Temporal payload.
const maxRequestBytes = 256 << 10

type toolbox struct {
	db  *store.Store
	run run.Run
}

var schemas = mcp.NewSchemaCache()

// Handler serves the tools that the run has. With ?reserved=NAME, for an agent that
// keeps that name for a tool of its own, that tool is served as dispatch_NAME.
func Handler(db *store.Store, r run.Run) http.Handler {
	handler := mcp.NewStreamableHTTPHandler(toolbox{db, r}.server, &mcp.StreamableHTTPOptions{Stateless: true})
	return http.MaxBytesHandler(keepAlive(handler, keepAliveInterval), maxRequestBytes)
}

func (t toolbox) server(request *http.Request) *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "dispatch", Version: "1"}, &mcp.ServerOptions{SchemaCache: schemas})
	for _, name := range t.run.ServerTools() {
		tool := &mcp.Tool{Name: name}
		if name == request.URL.Query().Get("reserved") {
			tool.Name = "dispatch_" + name
		}
		switch name {
		case run.ToolGetMessages:
			add(s, tool, t.getMessages, "Read this conversation's messages, a page at a time, from the newest backwards.")
		case run.ToolAskUser:
			add(s, tool, t.askUser, "Ask the human a question and wait for the answer. If nobody is there, you are told so at once.")
		case run.ToolSubmitPlan:
			add(s, tool, t.submitPlan, "Hand over the plan for approval. Calling this again replaces it.")
		case run.ToolAddReviewFinding:
			add(s, tool, t.addFinding, "Record one finding of the review.")
		case run.ToolProposeOrchestration:
			add(s, tool, t.propose, "Hand over roles, tickets and a budget for approval. Calling this again replaces them.")
		case run.ToolSubmitOutput:
			t.addSubmitOutput(s, tool)
		}
	}
	return s
}

// add registers a tool whose result is text. Its error goes to the model, which can then correct itself.
func add[In any](s *mcp.Server, tool *mcp.Tool, call func(context.Context, In) (string, error), description string) {
	tool.Description = description
	mcp.AddTool(s, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		text, err := call(ctx, in)
		return result(text, err), nil, nil
	})
}

func result(text string, err error) *mcp.CallToolResult {
	if err != nil {
		text = err.Error()
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, IsError: err != nil}
}

// deliver changes the deliverables of a run that is still open.
func (t toolbox) deliver(ctx context.Context, change func(*run.Deliverables) error) error {
	return t.db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, t.run.ID)
		if err != nil {
			return err
		}
		if r.Closed() {
			return errors.New("the run has ended")
		}
		if err := change(&r.Deliverables); err != nil {
			return err
		}
		return tx.PutRun(ctx, r)
	})
}
