package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dispatch/dispatch/internal/run"
)

// CompileSchema prepares a request's output schema, or says what is wrong with it. No schema accepts any value.
func CompileSchema(text json.RawMessage) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if len(text) > 0 {
		if err := json.Unmarshal(text, &schema); err != nil {
			return nil, run.Invalidf("the output schema is not a JSON Schema: %v", err)
		}
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return nil, run.Invalidf("the output schema cannot be used (it must be whole, with no remote $ref): %v", err)
	}
	return resolved, nil
}

// addSubmitOutput shows the caller's schema in the description, since its references would not resolve if it were nested in ours.
func (t toolbox) addSubmitOutput(s *mcp.Server, tool *mcp.Tool) {
	tool.Description = "Hand your result to the pipeline that started you, as the JSON value `output`. Calling this again replaces it."
	if schema := t.run.Terms.OutputSchema; len(schema) > 0 {
		tool.Description += " It must match this JSON Schema: " + string(schema)
	}
	tool.InputSchema = json.RawMessage(`{"type":"object","properties":{"output":{"description":"the result"}},"required":["output"]}`)
	s.AddTool(tool, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return result("The output is recorded.", t.submitOutput(ctx, request.Params.Arguments)), nil
	})
}

func (t toolbox) submitOutput(ctx context.Context, arguments json.RawMessage) error {
	var in struct {
		Output json.RawMessage `json:"output"`
	}
	var value any
	if json.Unmarshal(arguments, &in) != nil || json.Unmarshal(in.Output, &value) != nil {
		return errors.New("pass the result as the argument `output`")
	}
	schema, err := CompileSchema(t.run.Terms.OutputSchema)
	if err != nil {
		return err
	}
	if err := schema.Validate(value); err != nil {
		return fmt.Errorf("the output does not match the schema: %w", err)
	}
	return t.deliver(ctx, func(d *run.Deliverables) error { d.Output = in.Output; return nil })
}
