package server

import (
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

// TestOpenAPI checks that docs/openapi.json is what huma derives from the routes. The end-to-end tests check real responses against it.
func TestOpenAPI(t *testing.T) {
	const file = "../../../docs/openapi.json"
	document := newRouter(&server{}, http.NewServeMux()).api.OpenAPI()
	schemas := document.Components.Schemas
	for name, schema := range schemas.Map() {
		of := schemas.TypeFromRef(schemaPrefix + name)
		addSkippedFields(schemas, schema, of)
		matchEncodingJSON(schema, of)
	}
	for _, item := range document.Paths {
		if item.Post != nil && item.Post.RequestBody != nil {
			requireNothing(schemas, item.Post.RequestBody.Content[jsonMedia].Schema)
		}
	}

	want := string(must(json.MarshalIndent(document, "", " "))) + "\n"
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(want, string(must(os.ReadFile(file)))); diff != "" {
		t.Errorf("docs/openapi.json is out of date: run `go test ./internal/api/server -run OpenAPI -update` (-want +got):\n%s", diff)
	}
}

// addSkippedFields adds the fields that huma leaves out because another embedded struct has a field of the same Go name.
// encoding/json goes by JSON names, and writes both: a run has both "outputTokens" and "output", each called Output in Go.
func addSkippedFields(schemas huma.Registry, schema *huma.Schema, of reflect.Type) {
	if of.Kind() == reflect.Pointer {
		of = of.Elem()
	}
	for i := range of.NumField() {
		field := of.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "":
			addSkippedFields(schemas, schema, field.Type)
		case name != "" && name != "-" && schema.Properties[name] == nil:
			schema.Properties[name] = huma.SchemaFromField(schemas, field, "")
		}
	}
}

// matchEncodingJSON corrects two cases in which huma's schema of a struct differs from what encoding/json writes.
// A nil map is written as null, and the fields of an embedded pointer are absent if that is nil.
func matchEncodingJSON(schema *huma.Schema, of reflect.Type) {
	for _, name := range schema.Required {
		if property := schema.Properties[name]; property.Type == huma.TypeObject {
			property.Nullable = true
		}
	}
	for _, field := range reflect.VisibleFields(of) {
		if len(field.Index) > 1 && of.Field(field.Index[0]).Type.Kind() == reflect.Pointer {
			schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool { return name == field.Tag.Get("json") })
		}
	}
}

// requireNothing makes every field of a request's schema optional, at any depth, since the server lets a client leave any out.
func requireNothing(schemas huma.Registry, schema *huma.Schema) {
	if schema.Ref != "" {
		schema = schemas.SchemaFromRef(schema.Ref)
	}
	schema.Required = nil
	for _, property := range schema.Properties {
		requireNothing(schemas, property)
	}
	if schema.Items != nil {
		requireNothing(schemas, schema.Items)
	}
	if values, isMap := schema.AdditionalProperties.(*huma.Schema); isMap {
		requireNothing(schemas, values)
	}
}
