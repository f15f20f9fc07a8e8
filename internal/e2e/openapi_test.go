package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/dispatch/dispatch/internal/run"
)

// description is as much of docs/openapi.json as it takes to check an answer.
type description struct {
	Paths map[string]map[string]struct {
		Responses map[string]struct {
			Content map[string]struct{ Schema *jsonschema.Schema }
		}
	}
	Components struct{ Schemas map[string]*jsonschema.Schema }
}

func readDescription(w *world) (d description) {
	data, err := os.ReadFile("../../docs/openapi.json")
	w.check(err)
	w.check(json.Unmarshal(bytes.ReplaceAll(data, []byte("#/components/schemas/"), []byte("#/$defs/")), &d))
	return d
}

// hold fails the test if a route's answer is not as described.
func (d description) hold(t *testing.T, route string, ok bool, answer string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	responses := d.Paths[path][strings.ToLower(method)].Responses
	schema, documents := responses["default"].Content["application/json"].Schema, []string{answer}
	if ok {
		schema = responses["200"].Content["application/json"].Schema
	}
	if stream := responses["200"].Content["text/event-stream"].Schema; ok && stream != nil {
		schema, documents = stream, nil
		for line := range strings.Lines(answer) {
			if data, found := strings.CutPrefix(line, "data: "); found {
				documents = append(documents, data)
			}
		}
	}
	if len(responses) == 0 {
		t.Errorf("%s is not described", route)
	}
	if schema == nil {
		return
	}
	resolved, err := (&jsonschema.Schema{AllOf: []*jsonschema.Schema{schema}, Defs: d.Components.Schemas}).Resolve(nil)
	for _, document := range documents {
		var value any
		if err == nil {
			err = json.Unmarshal([]byte(document), &value)
		}
		if err == nil {
			err = resolved.Validate(value)
		}
	}
	if err != nil {
		t.Errorf("%s does not answer as described: %v\n%s", route, err, run.Clip(answer, 2000))
	}
}
