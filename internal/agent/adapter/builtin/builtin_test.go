package builtin_test

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/builtin"
	"github.com/dispatch/dispatch/internal/core/run"
)

func TestProcess(t *testing.T) {
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	process, err := builtin.Adapter{Program: program}.Process(adapter.Launch{Model: "openai/a/b"})
	if err != nil || process.Argv[0] != program || !process.SteersMidTurn {
		t.Errorf("got %+v, %v", process, err)
	}
	if _, err := (builtin.Adapter{Program: program + ".missing"}).Process(adapter.Launch{Model: "openai/x"}); err == nil {
		t.Error("a missing program was accepted")
	}
}

func TestOpenCarriesTheLaunch(t *testing.T) {
	want := adapter.Launch{RunID: "r", System: "two\nlines", Roots: []string{"/w"}}
	line := builtin.Adapter{}.Codec(want).Open()
	var got adapter.Launch
	if err := json.Unmarshal(line, &got); err != nil || !reflect.DeepEqual(got, want) || strings.Contains(string(line), "\n") {
		t.Errorf("got %s, %v", line, err)
	}
}

func TestDecode(t *testing.T) {
	codec := builtin.Adapter{}.Codec(adapter.Launch{})
	for line, want := range map[string][]adapter.Signal{
		`{"taken":"m"}`:              {{Taken: "m"}},
		`{"idle":{}}`:                {{Idle: &adapter.Idle{}}},
		"\r":                         nil,
		`{"event":{"type":"done"}}`:  nil,
		`{"event":{"type":"usage"}}`: nil,
		`{"event":{"type":"text","text":"a","seq":9,"costMicros":5,"delivered":true}}`: {
			{Event: &run.Event{Type: run.EventText, Text: "a"}},
		},
	} {
		if got := codec.Decode([]byte(line)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", line, got)
		}
	}
	for _, line := range []string{"panic", "{}", "null", `{"taken":"m","idle":{}}`, `{"gate":{}}`, strings.Repeat("\x00\xff", 1<<20)} {
		got := codec.Decode([]byte(line))
		if len(got) != 1 || got[0].Event == nil || got[0].Event.Type != run.EventDebug || len(got[0].Event.Text) > 8<<10 {
			t.Errorf("%.20q is not one short debug event", line)
		}
	}
}
