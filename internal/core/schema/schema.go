// Package schema checks a run's output against the JSON Schema of its request.
package schema

import (
	"encoding/json"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Compile prepares a request's output schema for validation, or returns a *run.InvalidError. An empty schema accepts any value.
func Compile(text json.RawMessage) (*jsonschema.Resolved, error) {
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
