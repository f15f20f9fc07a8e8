package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/schema"
)

// addSubmitOutput shows the caller's schema in the description, since its references would not resolve if it were nested in ours.
func (t toolbox) addSubmitOutput(s *mcp.Server, tool *mcp.Tool) {
	tool.Description = "Hand your result to the pipeline that started you, as the JSON value `output`. Calling this again replaces it."
	if wanted := t.Run.Terms.OutputSchema; len(wanted) > 0 {
		tool.Description += " It must match this JSON Schema: " + string(wanted)
	}
	tool.InputSchema = outputArguments(t.Run.Terms.OutputSchema)
	s.AddTool(tool, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return result("The output is recorded.", t.submitOutput(ctx, request.Params.Arguments)), nil
	})
}

// outputArguments repeats the type of the caller's schema. Without one, models often send an object as a string of JSON.
func outputArguments(wanted json.RawMessage) *jsonschema.Schema {
	output := &jsonschema.Schema{Description: "the result"}
	if compiled, err := schema.Compile(wanted); err == nil { // it was checked when the run was accepted
		output.Type = compiled.Schema().Type
	}
	if output.Type == "array" {
		output.Items = &jsonschema.Schema{Description: "one entry"} // which OpenAI requires
	}
	return &jsonschema.Schema{Type: "object", Required: []string{"output"}, Properties: map[string]*jsonschema.Schema{"output": output}}
}

func (t toolbox) submitOutput(ctx context.Context, arguments json.RawMessage) error {
	var in struct {
		Output json.RawMessage `json:"output"`
	}
	var value any
	if json.Unmarshal(arguments, &in) != nil || json.Unmarshal(in.Output, &value) != nil {
		return errors.New("pass the result as the argument `output`")
	}
	wanted, err := schema.Compile(t.Run.Terms.OutputSchema)
	if err != nil {
		return err
	}
	if err := wanted.Validate(value); err != nil {
		return fmt.Errorf("the output does not match the schema: %w", err)
	}
	return t.deliver(ctx, func(d *run.Deliverables) error { d.Output = in.Output; return nil })
}
