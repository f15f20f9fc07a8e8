// Package tool holds the harness's tools: those for files, search, the shell and the web, and those that the gateway serves.
// A call is first prepared as a Job, so that the policy can judge it before it runs.
package tool

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

// maxListingBytes limits how much the read and search tools return in one result.
const maxListingBytes = 50 << 10

// Tool is one thing that the model can call.
type Tool struct {
	chat.Tool
	// Prepare validates a call's arguments, and has no side effects. Its error is for the model to correct.
	Prepare func(arguments string) (Job, error)
}

// Job is a call that is ready to run.
type Job struct {
	// Action describes the call to the policy.
	Action run.Action
	// Timeout is set only if the model declared one.
	Timeout time.Duration
	// Concurrent is set if the job may run at the same time as other jobs that have it set.
	Concurrent bool
	// Run does the work. Its error is shown to the model.
	Run func(context.Context, Caller) (chat.Result, error)
}

// Caller connects a running Job to the tool call that started it.
type Caller struct {
	ID string
	// Progress reports output as it appears. It must not be called after Run has returned.
	Progress func(text string)
}

// Local returns the file, shell and web tools that the launch allows, in a stable order.
func Local(launch adapter.Launch) ([]Tool, error) {
	w, err := newWorkspace(launch.Dir, launch.Roots)
	if err != nil {
		return nil, err
	}
	w.rules = policy.Context{RepoRules: launch.Setup.Rules, Dir: launch.Dir, Roots: launch.Roots, Home: launch.Home}
	w.readable = launch.Readable

	tools := []Tool{w.readTool(), w.searchTool(), w.findTool(), w.searchFilesTool(), fetchTool()}
	if !launch.ReadOnly {
		tools = append(tools, w.writeTool(), w.editTool(), w.patchTool())
	}
	if !launch.NoShell {
		tools = append(tools, bashTool(launch.Dir))
	}
	return tools, nil
}

// parameter is one argument in a tool's JSON Schema.
type parameter struct {
	Type        string `json:"type"`
	Description string `json:"description"`
	required    bool
}

type parameters map[string]parameter

// required declares a string argument that every call must give.
func required(description string) parameter {
	return parameter{Type: "string", Description: description, required: true}
}

// optional declares an argument of the given JSON type that a call may leave out.
func optional(kind, description string) parameter {
	return parameter{Type: kind, Description: description}
}

// define makes a tool whose arguments are checked against its parameters and decoded into A.
func define[A any](name, description string, params parameters, prepare func(A) (Job, error)) Tool {
	needed := requiredNames(params)
	schema, _ := json.Marshal(struct { // Strings always encode.
		Type       string     `json:"type"`
		Properties parameters `json:"properties"`
		Required   []string   `json:"required"`
	}{"object", params, needed})
	return Tool{
		Tool: chat.Tool{Name: name, Description: description, Schema: schema},
		Prepare: func(arguments string) (Job, error) {
			if err := checkObject(arguments, needed); err != nil {
				return Job{}, err
			}
			var args A
			if err := json.Unmarshal([]byte(arguments), &args); err != nil {
				return Job{}, fmt.Errorf("an argument has the wrong type: %w", err)
			}
			job, err := prepare(args)
			job.Action.Tool = name
			return job, err
		},
	}
}

func requiredNames(params parameters) []string {
	var names []string
	for name, p := range params {
		if p.required {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// checkObject returns an error unless the arguments are a JSON object with a value for each of the needed names.
func checkObject(arguments string, needed []string) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(arguments), &fields); err != nil {
		return fmt.Errorf("the arguments must be one JSON object: %w", err)
	}
	for _, name := range needed {
		if value, ok := fields[name]; !ok || string(value) == "null" {
			return fmt.Errorf("the argument %q is required", name)
		}
	}
	return nil
}

// textJob builds a Job from a function that returns only text.
func textJob(action run.Action, work func(context.Context) (string, error)) Job {
	return Job{Action: action, Run: func(ctx context.Context, _ Caller) (chat.Result, error) {
		text, err := work(ctx)
		return chat.Result{Text: text}, err
	}}
}
