// Package tools serves Dispatch's own tools over MCP. A handler is bound to one
// run, so no argument can reach another. Every tool is safe to call again,
// since an agent cannot know whether a call that was cut off took effect.
package tools

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/gateway/keepalive"
	"github.com/dispatch/dispatch/internal/gateway/tape"
	"github.com/dispatch/dispatch/internal/store"
)

// maxRequestBytes keeps a run's deliverables well inside a Temporal payload.
const maxRequestBytes = 256 << 10

// Config is one run, and what its tools work with.
type Config struct {
	Run         run.Run
	Runs        *runs.Service
	Automations *automations.Service
	Recall      *recall.Service
	Forge       *forgeauth.Service
	Guard       *approval.Guard
	// Environment has the skills and the subagents of the run's repos.
	Environment environment.Environment
	// Tape, if not nil, records the tools' answers, or plays them back.
	Tape *tape.Tape
	// Check runs the command that the run's goal must pass.
	Check func(context.Context) error
}

type toolbox struct {
	Config
	db *store.Store
}

var schemas = mcp.NewSchemaCache()

// Handler serves the tools that the run has. With ?reserved=NAME, for an agent that
// keeps that name for a tool of its own, that tool is served as dispatch_NAME.
func Handler(config Config) http.Handler {
	handler := mcp.NewStreamableHTTPHandler(toolbox{config, config.Runs.DB}.server, &mcp.StreamableHTTPOptions{Stateless: true})
	return http.MaxBytesHandler(keepalive.Handler(handler), maxRequestBytes)
}

func (t toolbox) server(request *http.Request) *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "dispatch", Version: "1"}, &mcp.ServerOptions{SchemaCache: schemas})
	s.AddReceivingMiddleware(t.guarded)
	for _, name := range t.Run.ServerTools() {
		tool := &mcp.Tool{Name: name}
		if name == request.URL.Query().Get("reserved") {
			tool.Name = "dispatch_" + name
		}
		switch name {
		case run.ToolGetMessages:
			add(s, tool, t.getMessages, "Read this conversation's messages, a page at a time, from the newest backwards.")
		case run.ToolSearchMemory:
			add(s, tool, t.searchMemory, "Search the facts that people and agents have recorded about this workspace.")
		case run.ToolRemember:
			add(s, tool, t.remember, "Record a lasting fact about this workspace, such as a convention or a decision, for every later run.")
		case run.ToolGetSkill:
			add(s, tool, t.getSkill, "Read the instructions of one of your skills.")
		case run.ToolTask:
			// Agents run calls side by side only if they are marked so. Those that write wait for each other here.
			tool.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: true}
			add(s, tool, t.task, "Give a job to a subagent in your worktree, and wait for its report. Several calls in one reply run side by side.")
		case run.ToolCreatePullRequest:
			add(s, tool, t.createPullRequest, "Open a pull request for your work, or for a branch that you have pushed. If one is open for that already, it is returned.")
		case run.ToolReadIssue:
			add(s, tool, t.readIssue, "Read an issue or a pull request of your repo, with the comments and reviews of people who have write access.")
		case run.ToolReadChecks:
			add(s, tool, t.readChecks, "Read the CI results of a pull request, a branch or a commit, with the relevant part of the logs of those that failed.")
		case run.ToolReplyToReview:
			add(s, tool, t.replyToReview, "Answer a comment on a line, in its thread. Calling this again for the same comment replaces the answer.")
		case run.ToolGetTickets:
			add(s, tool, t.getTickets, "List the workspace's newest tickets, or read one.")
		case run.ToolCreateTicket:
			add(s, tool, t.createTicket, "Make a ticket. It starts from the repos' sources, not from your files. If you work on a ticket, that is its parent: "+
				"stop when you have nothing else to do, and you are woken when the child ends, with its work merged into yours.")
		case run.ToolUpdateTicket:
			add(s, tool, t.updateTicket, "Change, assign or end a ticket. Your own ends by itself when you stop.")
		case run.ToolScheduleFollowUp:
			add(s, tool, t.scheduleFollowUp, "Have yourself woken in this space later, once or again and again.")
		case run.ToolCompleteGoal:
			add(s, tool, t.completeGoal, "End the goal, once it is fully met. Its check, if it has one, is run now.")
		case run.ToolGiveUp:
			add(s, tool, t.giveUp, "Say that you cannot finish the task, and why. Call this before you stop, in place of reporting a failure in words alone.")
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

// guarded puts each call to the policy. An agent can reach this server without passing the driver's gate.
func (t toolbox) guarded(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		call, ok := request.(*mcp.CallToolRequest)
		if !ok {
			return next(ctx, method, request)
		}
		ctx = context.WithValue(ctx, requestKey{}, call.Params)
		action := run.Action{Kind: run.ActionServer, Tool: strings.TrimPrefix(call.Params.Name, "dispatch_"), Command: string(call.Params.Arguments)}
		ask := func() (*mcp.CallToolResult, error) {
			asked := approval.Request{Key: "tool " + action.Tool + action.Command, Action: action}
			if err := t.Guard.Permit(ctx, asked); err != nil {
				return result("", err), nil
			}
			answer, err := next(ctx, method, request)
			if ctx.Err() == nil {
				t.Guard.Done(ctx, asked)
			}
			called, _ := answer.(*mcp.CallToolResult)
			return called, err
		}
		if slices.Contains(ownTools, action.Tool) {
			return ask()
		}
		return tape.Answer(ctx, t.Tape, tape.Key("tool "+action.Tool, call.Params.Arguments), ask)
	}
}

// ownTools touch only their run. So a replay calls them again, and takes the answers of all others from its recording.
var ownTools = []string{run.ToolTask, run.ToolSubmitPlan, run.ToolAddReviewFinding, run.ToolProposeOrchestration, run.ToolSubmitOutput, run.ToolGiveUp}

type requestKey struct{}

// callKey is the same when an agent sends a call again: the agent's own id for the call or, if it gives none, the arguments.
func callKey(ctx context.Context) (key string, byID bool) {
	params := ctx.Value(requestKey{}).(*mcp.CallToolParamsRaw)
	for _, name := range []string{"dispatch/callId", "claudecode/toolUseId"} {
		if id, ok := params.Meta[name].(string); ok && id != "" {
			return params.Name + " " + id, true
		}
	}
	return params.Name + " " + string(params.Arguments), false
}

func result(text string, err error) *mcp.CallToolResult {
	if err != nil {
		text = err.Error()
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, IsError: err != nil}
}

// deliver changes the deliverables of a run that is still open.
func (t toolbox) deliver(ctx context.Context, change func(*run.Deliverables) error) error {
	return runs.RecordDeliverables(ctx, t.db, t.Run.ID, change)
}
