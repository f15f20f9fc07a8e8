package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/dispatch/dispatch/internal/core/run"
)

// description is docs/openapi.json as one schema, with a property for each route, status and media type.
type description struct{ *jsonschema.Resolved }

func readDescription(w *world) description {
	var file struct {
		Paths map[string]map[string]struct {
			Responses map[string]struct {
				Content map[string]struct{ Schema *jsonschema.Schema }
			}
		}
		Components struct{ Schemas map[string]*jsonschema.Schema }
	}
	data, err := os.ReadFile("../../../docs/openapi.json")
	w.check(err)
	w.check(json.Unmarshal(bytes.ReplaceAll(data, []byte("#/components/schemas/"), []byte("#/$defs/")), &file))
	all := jsonschema.Schema{Properties: map[string]*jsonschema.Schema{}, Defs: file.Components.Schemas}
	for path, operations := range file.Paths {
		for method, operation := range operations {
			for status, response := range operation.Responses {
				for media, content := range response.Content {
					if content.Schema != nil {
						all.Properties[strings.Join([]string{strings.ToUpper(method), path, status, media}, " ")] = content.Schema
					}
				}
			}
		}
	}
	resolved, err := all.Resolve(nil)
	w.check(err)
	return description{resolved}
}

// hold fails the test if a route's answer is not as described.
func (d description) hold(t *testing.T, route string, ok bool, answer string) {
	t.Helper()
	described := func(key string) bool { return d.Schema().Properties[key] != nil }
	key, documents := route+" default application/json", []string{answer}
	if !described(key) {
		t.Errorf("%s is not described", route)
	}
	if stream := route + " 200 text/event-stream"; ok && described(stream) {
		key, documents = stream, nil
		for line := range strings.Lines(answer) {
			if data, found := strings.CutPrefix(line, "data: "); found {
				documents = append(documents, data)
			}
		}
	} else if ok {
		if key = route + " 200 application/json"; !described(key) { // a patch or a bundle
			return
		}
	}
	for _, document := range documents {
		var value any
		err := json.Unmarshal([]byte(document), &value)
		if err == nil {
			err = d.Validate(map[string]any{key: value})
		}
		if err != nil {
			t.Errorf("%s does not answer as described: %v\n%s", route, err, run.Clip(document, 2000))
		}
	}
}
