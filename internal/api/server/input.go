package server

import (
	"github.com/danielgtaylor/huma/v2"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Each handler takes an input struct, whose tags tell huma which part of the request fills each field. The structs in this file
// are the parts that many inputs share. They are exported because huma skips embedded types that are not.

// Request is embedded in every input. It says who is asking.
type Request struct {
	user actor
	// host and overTLS say how the client reached this server, for links that lead back to it.
	host    string
	overTLS bool
}

// Resolve implements huma.Resolver. huma calls it after it has filled the rest of the input.
func (r *Request) Resolve(ctx huma.Context) []error {
	r.user = ctx.(admittedContext).user
	r.user.workspace = ctx.Query("workspace")
	r.user.traceParent = run.TraceParent{Parent: ctx.Header("traceparent"), State: ctx.Header("tracestate")}.Storable()
	r.host = ctx.Host()
	r.overTLS = ctx.TLS() != nil
	return nil
}

// InWorkspace is the input of a route that is about one workspace.
type InWorkspace struct {
	Request
	Workspace string `query:"workspace" doc:"A workspace's name or id. The default is the caller's first."`
}

// orQuery completes a scope from a request's body: if that names no workspace, the one in the query counts.
func (in *InWorkspace) orQuery(scope api.Scope) api.Scope {
	if scope.Workspace == "" {
		scope.Workspace = in.Workspace
	}
	return scope
}

// InScope is the input of a route that can be narrowed to an agent or a space.
type InScope struct {
	InWorkspace
	Agent string `query:"agent" doc:"An agent's name or id."`
	Space string `query:"space" doc:"A space's name or id."`
}

func (in *InScope) scope() api.Scope {
	return api.Scope{Workspace: in.Workspace, Agent: in.Agent, Space: in.Space}
}

// OnRun is the input of a route under /v1/runs/{run}.
type OnRun struct {
	Request
	Run string `path:"run" doc:"A run's id or the start of it, or a space's name or id for its latest run. ?workspace= says where that space is."`
}

// OnSpace is the input of a route under /v1/spaces/{space}.
type OnSpace struct {
	InWorkspace
	Space string `path:"space" doc:"A space's name or id."`
}

// OnRecord is the input of a route that is about one goal, ticket, orchestration, follow-up or memory.
type OnRecord struct {
	InWorkspace
	ID string `path:"id" doc:"The record's id, or the start of it."`
}

// OnName is the input of a route that is about one host, credential or member.
type OnName struct {
	Request
	Name string `path:"name" doc:"A name."`
}

// OnApproval is the input of a route under /v1/approvals/{approval}.
type OnApproval struct {
	Request
	Approval string `path:"approval" doc:"An approval's id, or the start of it."`
}

// Resumable are the parameters of a stream of numbered events.
type Resumable struct {
	After       int64  `query:"after" doc:"Resume after this seq."`
	LastEventID string `header:"Last-Event-ID" doc:"Resume after this seq. It overrides after."`
	Follow      bool   `query:"follow" default:"true" doc:"false ends the stream at the last item so far."`
}

// withBody is the input of a route that takes only a body.
type withBody[Body any] struct {
	Request
	Body Body
}

// workspaceWithBody is the input of a route that takes a workspace and a body.
type workspaceWithBody[Body any] struct {
	InWorkspace
	Body Body
}

// runWithBody is the input of a route that takes a run and a body.
type runWithBody[Body any] struct {
	OnRun
	Body Body
}

// spaceWithBody is the input of a route that takes a space and a body.
type spaceWithBody[Body any] struct {
	OnSpace
	Body Body
}

// recordWithBody is the input of a route that takes a record and a body.
type recordWithBody[Body any] struct {
	OnRecord
	Body Body
}
