package server

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

// parameters describes every placeholder, query parameter and header.
var parameters = map[string]string{
	api.IdempotencyHeader: "A unique key, such as a UUID. For 24 hours, the same request with it gets the first answer and does nothing more.",

	"after":     "Resume after this seq. The Last-Event-ID header does the same.",
	"agent":     "An agent's name or id.",
	"approval":  "An approval's id, or the start of it.",
	"approver":  "true counts the follower as somebody who can answer approvals: a run's, or with /v1/changes all that they may.",
	"before":    "Only messages before this seq.",
	"by":        "What to sum by, as for `dispatch costs --by`. The default is agent.",
	"dryRun":    "true changes nothing.",
	"email":     "The address on commits made in the shell.",
	"family":    "An error family.",
	"follow":    "false ends the stream at the last item so far.",
	"force":     "true goes ahead even if the worktrees hold something that cannot be saved.",
	"history":   "true leaves the bundle no prerequisite: it holds the history under the work too.",
	"id":        "The record's id, or the start of it.",
	"keys":      "The providers for which the caller has a key, separated by spaces.",
	"limit":     "How many at most.",
	"name":      "A name.",
	"path":      "A file's path in its repo, as leftOut gives it.",
	"purge":     "true deletes the saved work too, for good.",
	"query":     "Words to search for.",
	"repo":      "A repo's name.",
	"run":       "A run's id, or the start of it.",
	"since":     "How far back, as in 90m, 12h or 7d.",
	"space":     "A space's name or id.",
	"stat":      "true gives only the files and their counts of lines.",
	"edit":      "The number of one of the run's edits, from 1. Without it, the work is as the run left it.",
	"status":    "A run status.",
	"term":      "The terminal type. Without one the shell has no terminal.",
	"wait":      "true holds the answer back for up to 30 s, until the attempt has closed.",
	"workspace": "A workspace's name or id. The default is the caller's first.",
}

type (
	operation struct {
		Summary     string          `json:"summary"`
		Tags        []string        `json:"tags"`
		Description string          `json:"description,omitempty"`
		Parameters  []parameter     `json:"parameters,omitempty"`
		RequestBody *body           `json:"requestBody,omitempty"`
		Responses   map[string]body `json:"responses"`
	}
	parameter struct {
		Name        string            `json:"name"`
		In          string            `json:"in"`
		Required    bool              `json:"required,omitempty"`
		Description string            `json:"description"`
		Schema      jsonschema.Schema `json:"schema"`
	}
	body struct {
		Description string             `json:"description,omitempty"`
		Content     map[string]content `json:"content,omitempty"`
	}
	content struct {
		Schema *jsonschema.Schema `json:"schema,omitempty"`
	}
)

type describer struct {
	t         *testing.T
	reflector jsonschema.Reflector
	schemas   jsonschema.Definitions
	// sent are the schemas that occur in requests, where any field may be left out.
	sent  map[string]bool
	types map[string]reflect.Type
}

func newDescriber(t *testing.T) *describer {
	d := &describer{t: t, schemas: jsonschema.Definitions{}, sent: map[string]bool{}, types: map[string]reflect.Type{}}
	d.reflector = jsonschema.Reflector{
		Anonymous: true,
		Namer: func(of reflect.Type) string {
			if of.Kind() != reflect.Struct || of.Name() == "" {
				return ""
			}
			name := path.Base(of.PkgPath()) + "." + of.Name()
			d.types[name] = of
			return name
		},
		Mapper: func(of reflect.Type) *jsonschema.Schema {
			if of == reflect.TypeFor[run.Duration]() {
				return &jsonschema.Schema{Type: "string", Examples: []any{"90m"}}
			}
			if of == reflect.TypeFor[run.Size]() {
				return &jsonschema.Schema{Type: "string", Examples: []any{"4GiB"}}
			}
			return nil
		},
	}
	return d
}

func (d *describer) schema(of reflect.Type, sent bool) *jsonschema.Schema {
	schema := d.reflector.ReflectFromType(of)
	for name, definition := range schema.Definitions {
		d.schemas[name], d.sent[name] = definition, d.sent[name] || sent
	}
	schema.Definitions, schema.Version = nil, ""
	return schema
}

func (d *describer) operation(pattern string, r route) operation {
	if r.summary == "" {
		d.t.Errorf("%s needs a summary", pattern)
	}
	o := operation{Summary: r.summary, Tags: []string{strings.Split(pattern, "/")[2]}, Responses: map[string]body{
		"default": {"The cause, and the remedy.", map[string]content{"application/json": {d.schema(reflect.TypeFor[api.Error](), false)}}},
	}}
	add := func(name, in string) {
		if parameters[name] == "" {
			d.t.Errorf("%s: the parameter %s needs a description", pattern, name)
		}
		schema := jsonschema.Schema{Type: string(textParameter)}
		if in == "query" {
			schema.Type = string(parameterTypes[name])
		}
		o.Parameters = append(o.Parameters, parameter{name, in, in == "path", parameters[name], schema})
	}
	for _, placeholder := range regexp.MustCompile(`{(\w+)}`).FindAllStringSubmatch(pattern, -1) {
		add(placeholder[1], "path")
	}
	for _, name := range r.query {
		add(name, "query")
	}
	if strings.HasPrefix(pattern, "POST ") {
		add(api.IdempotencyHeader, "header")
	}
	if r.in != nil && r.in != reflect.TypeFor[noBody]() {
		o.RequestBody = &body{Content: map[string]content{"application/json": {d.schema(r.in, true)}}}
	}
	switch {
	case r.media == "":
		o.Responses["101"] = body{Description: "A WebSocket."}
	case r.out == nil:
		o.Responses["200"] = body{"Done.", map[string]content{r.media: {}}}
	case r.media == "text/event-stream":
		o.Responses["200"] = body{"Server-sent events. The schema is that of each one's data.", map[string]content{r.media: {d.schema(r.out, false)}}}
	default:
		o.Responses["200"] = body{"Done.", map[string]content{r.media: {d.schema(r.out, false)}}}
	}
	return o
}

// components allows for null where a list or map is always written, and requires nothing of requests.
func (d *describer) components() jsonschema.Definitions {
	for name, schema := range d.schemas {
		for _, field := range schema.Required {
			if property := schema.Properties.Value(field); slices.Contains([]string{"array", "object"}, property.Type) {
				schema.Properties.Set(field, &jsonschema.Schema{AnyOf: []*jsonschema.Schema{property, {Type: "null"}}})
			}
		}
		schema.Required = slices.DeleteFunc(schema.Required, func(field string) bool { return d.sent[name] || behindPointer(d.types[name], field) })
	}
	return d.schemas
}

// behindPointer reports whether a field comes with an embedded pointer, and so is absent when that is nil.
func behindPointer(of reflect.Type, name string) bool {
	return slices.ContainsFunc(reflect.VisibleFields(of), func(f reflect.StructField) bool {
		return f.Tag.Get("json") == name && len(f.Index) > 1 && of.Field(f.Index[0]).Type.Kind() == reflect.Pointer
	})
}

// TestOpenAPI holds docs/openapi.json to the routes and their types. The end-to-end tests hold real answers to it.
func TestOpenAPI(t *testing.T) {
	t.Chdir("../../..")
	var s server
	d, paths := newDescriber(t), map[string]map[string]operation{}
	for note, routes := range map[string]map[string]route{"Only for the server's owner.": s.ownerRoutes(), "": s.memberRoutes()} {
		for pattern, r := range routes {
			method, at, _ := strings.Cut(pattern, " ")
			if paths[at] == nil {
				paths[at] = map[string]operation{}
			}
			o := d.operation(pattern, r)
			o.Description = note
			paths[at][strings.ToLower(method)] = o
		}
	}
	want, err := json.MarshalIndent(map[string]any{
		"openapi":  "3.1.0",
		"info":     map[string]string{"title": "Dispatch", "version": "1"},
		"security": []map[string][]string{{"token": {}}},
		"paths":    paths,
		"components": map[string]any{
			"schemas":         d.components(),
			"securitySchemes": map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}},
		},
	}, "", " ")
	want = append(bytes.ReplaceAll(want, []byte("#/$defs/"), []byte("#/components/schemas/")), '\n')
	if err == nil && *update {
		err = os.WriteFile("docs/openapi.json", want, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if have, err := os.ReadFile("docs/openapi.json"); !bytes.Equal(have, want) {
		t.Errorf("docs/openapi.json is out of date (%v): run `go test ./internal/api/server -run OpenAPI -update`", err)
	}
}
