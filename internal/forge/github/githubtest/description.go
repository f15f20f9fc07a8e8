package githubtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// Published returns the path of one of GitHub's own files: openapi.json, or webhooks.json with its examples.
func Published(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(testenv.Root(), ".tools", "github", name)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		testenv.Missing(t, "GitHub's "+name)
	}
	return path
}

// description is GitHub's OpenAPI description. It has 13 MB, so only the parts that are needed get decoded.
type description struct {
	paths map[string]gjson.Result
	// components are keyed by what a $ref calls them.
	components map[string]gjson.Result

	mu       sync.Mutex
	resolved map[string]*jsonschema.Resolved // by the text of the schema
}

// descriptions maps a path to a function that reads it once.
var descriptions sync.Map

func loadDescription(t testing.TB) *description {
	t.Helper()
	path := Published(t, "openapi.json")
	read, _ := descriptions.LoadOrStore(path, sync.OnceValues(func() (*description, error) { return readDescription(path) }))
	described, err := read.(func() (*description, error))()
	if err != nil {
		t.Fatal(err)
	}
	return described
}

func readDescription(path string) (*description, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	top := gjson.ParseBytes(content).Map()
	d := &description{paths: top["paths"].Map(), components: map[string]gjson.Result{}, resolved: map[string]*jsonschema.Resolved{}}
	for kind, components := range top["components"].Map() {
		for name, component := range components.Map() {
			d.components["#/components/"+kind+"/"+name] = component
		}
	}
	return d, nil
}

func (d *description) operation(pattern string) gjson.Result {
	method, path, _ := strings.Cut(strings.ReplaceAll(pattern, "...}", "}"), " ")
	return d.paths[path].Get(strings.ToLower(method))
}

// follow returns what a part refers to, or the part itself.
func (d *description) follow(part gjson.Result) gjson.Result {
	if ref := part.Get(`$ref`).Str; ref != "" {
		return d.follow(d.components[ref])
	}
	return part
}

// checkRequest is stricter than GitHub, which ignores a parameter or a field that it does not know.
func (d *description) checkRequest(pattern string, query url.Values, body []byte) error {
	operation := d.operation(pattern)
	if !operation.Exists() {
		return errors.New("there is no such operation")
	}
	parameters := operation.Get("parameters").Array()
	for name := range query {
		i := slices.IndexFunc(parameters, func(parameter gjson.Result) bool { return d.follow(parameter).Get("name").Str == name })
		if i < 0 {
			return fmt.Errorf("there is no parameter %q", name)
		}
		schema := d.follow(parameters[i]).Get("schema")
		value := query.Get(name)
		if d.follow(schema).Get("type").Str == "string" {
			value = strconv.Quote(value)
		}
		if err := d.validate(schema, []byte(value)); err != nil {
			return fmt.Errorf("the parameter %q: %w", name, err)
		}
	}

	schema := operation.Get("requestBody.content.application/json.schema")
	if len(body) == 0 && !operation.Get("requestBody.required").Bool() {
		return nil
	}
	for name := range gjson.ParseBytes(body).Map() {
		if !d.follow(schema).Get("properties." + name).Exists() {
			return fmt.Errorf("there is no field %q", name)
		}
	}
	return d.validate(schema, body)
}

// unlistedStatuses are those that any operation can have, though the description does not always say so.
var unlistedStatuses = []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}

func (d *description) checkResponse(pattern string, status int, body any) error {
	response := d.follow(d.operation(pattern).Get("responses." + strconv.Itoa(status)))
	if !response.Exists() && !slices.Contains(unlistedStatuses, status) {
		return fmt.Errorf("it has no status %d", status)
	}
	schema := response.Get("content.application/json.schema")
	if _, isRaw := body.(model.Raw); isRaw || !schema.Exists() {
		return nil
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return d.validate(schema, encoded)
}

func (d *description) validate(schema gjson.Result, encoded []byte) error {
	var value any
	if err := json.Unmarshal(encoded, &value); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.resolved[schema.Raw] == nil {
		definitions := map[string]*jsonschema.Schema{}
		converted := d.convert(schema, definitions)
		resolved, err := (&jsonschema.Schema{AllOf: []*jsonschema.Schema{converted}, Defs: definitions}).Resolve(nil)
		if err != nil {
			return err
		}
		d.resolved[schema.Raw] = resolved
	}
	return d.resolved[schema.Raw].Validate(value)
}

// convert turns the structure of an OpenAPI 3.0 schema into JSON Schema, and adds what it refers to to definitions.
// It leaves out formats and limits.
func (d *description) convert(schema gjson.Result, definitions map[string]*jsonschema.Schema) *jsonschema.Schema {
	parts := schema.Map()
	if ref := parts["$ref"].Str; ref != "" {
		name := filepath.Base(ref)
		if _, started := definitions[name]; !started {
			definitions[name] = nil
			definitions[name] = d.convert(d.components[ref], definitions)
		}
		return &jsonschema.Schema{Ref: "#/$defs/" + name}
	}
	each := func(keyword string) (converted []*jsonschema.Schema) {
		for _, part := range parts[keyword].Array() {
			converted = append(converted, d.convert(part, definitions))
		}
		return converted
	}
	// The choices of GitHub's oneOf overlap, so that its own responses match several.
	converted := &jsonschema.Schema{Type: parts["type"].Str, AllOf: each("allOf"), AnyOf: append(each("anyOf"), each("oneOf")...), Properties: map[string]*jsonschema.Schema{}}
	for _, name := range parts["required"].Array() {
		converted.Required = append(converted.Required, name.Str)
	}
	for _, value := range parts["enum"].Array() {
		converted.Enum = append(converted.Enum, value.Value())
	}
	for name, property := range parts["properties"].Map() {
		converted.Properties[name] = d.convert(property, definitions)
	}
	if parts["items"].Exists() {
		converted.Items = d.convert(parts["items"], definitions)
	}
	if parts["nullable"].Bool() {
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "null"}, converted}}
	}
	return converted
}
