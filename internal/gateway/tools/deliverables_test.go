package tools

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestCheckGraph(t *testing.T) {
	// Each word is a step's id, and those that it depends on.
	for graph, want := range map[string]string{
		"d:b,c b:a c:a a": "<nil>", "": "from 1 to", "a a": "no other has", "a:b": "does not exist", "a:a": "cycle", "a b:a,d c:b d:c": "cycle",
	} {
		var steps []run.Step
		for word := range strings.FieldsSeq(graph) {
			ids := strings.FieldsFunc(word, func(r rune) bool { return r == ':' || r == ',' })
			steps = append(steps, run.Step{ID: ids[0], Title: "Work", DependsOn: ids[1:]})
		}
		if got := fmt.Sprint(checkGraph("Ship", steps)); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", graph, got, want)
		}
	}
}

func TestOutputHasTheTypeOfItsSchema(t *testing.T) {
	for wanted, want := range map[string]string{"": "", `{"type":"object"}`: "object", `{"type":"array"}`: "array", "true": ""} {
		output := outputArguments(json.RawMessage(wanted)).Properties["output"]
		if output.Type != want || (output.Items != nil) != (want == "array") {
			t.Errorf("%s gave %+v", wanted, output)
		}
	}
}
