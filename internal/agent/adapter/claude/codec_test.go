package claude_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/claude"
	"github.com/dispatch/dispatch/internal/core/run"
)

var update = flag.Bool("update", false, "rewrite the expected lines in testdata")

// A journal in testdata has one entry a line, told by its first character:
//
//	# a comment
//	@ a new process, with these changes to the Launch
//	< a line from the CLI
//	> a Command from the driver
//	= what the entry above must yield
//
// Those in recorded/ come from Claude Code 2.1.358, with unread fields left out and long strings cut.
func journals(t testing.TB) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("testdata/*/*.journal")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no journals: %v", err)
	}
	all := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all[path] = string(data)
	}
	return all
}

// play returns the journal with its "=" lines made anew, and the signals.
// A replay calls Sent without Encode, as the driver does after a restart.
func play(t *testing.T, journal string, replay bool) (string, []adapter.Signal) {
	t.Helper()
	launch := testLaunch()
	codec := claude.Adapter{}.Codec(launch)
	var out strings.Builder
	var all []adapter.Signal
	for entry := range strings.Lines(journal) {
		if entry[0] == '=' {
			continue
		}
		out.WriteString(entry)
		body := []byte(strings.TrimSpace(entry[1:]))
		var command adapter.Command
		switch {
		case entry[0] == '@' && json.Unmarshal(body, &launch) == nil:
			codec, all = claude.Adapter{}.Codec(launch), nil
		case entry[0] == '>' && json.Unmarshal(body, &command) == nil && (command.Message != nil || command.Answer != nil):
			if !replay {
				fmt.Fprintf(&out, "= write %s\n", codec.Encode(command))
			}
			codec.Sent(command)
		case entry[0] == '<':
			for _, signal := range codec.Decode(body) {
				all = append(all, signal)
				fmt.Fprintf(&out, "= %s\n", render(t, signal))
			}
		}
	}
	return out.String(), all
}

func render(t *testing.T, signal adapter.Signal) string {
	t.Helper()
	if signal.Write != nil {
		return "write " + string(signal.Write)
	}
	text, err := json.Marshal(signal)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestJournals(t *testing.T) {
	for path, want := range journals(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			got, live := play(t, want, false)
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if got != want {
				t.Errorf("%s differs (compare with -update and git diff); got:\n%s", path, got)
			}
			if _, replayed := play(t, want, true); !reflect.DeepEqual(live, replayed) {
				t.Errorf("a replay, which encodes nothing, yields other signals:\n%v\n%v", live, replayed)
			}
		})
	}
}

func TestOpenRegistersAHookThatFailsClosed(t *testing.T) {
	var open struct {
		Request struct {
			Hooks struct {
				PreToolUse []struct {
					Timeout   int
					OnFailure string
				}
			}
		}
	}
	if err := json.Unmarshal(claude.Adapter{}.Codec(testLaunch()).Open(), &open); err != nil {
		t.Fatal(err)
	}
	if hooks := open.Request.Hooks.PreToolUse; len(hooks) != 1 || hooks[0].OnFailure != "block" || hooks[0].Timeout < 24*60*60 {
		t.Errorf("hooks = %+v", hooks)
	}
}

func TestAnUnreadableLineIsABoundedNote(t *testing.T) {
	signals := claude.Adapter{}.Codec(testLaunch()).Decode([]byte(strings.Repeat("x\x00\xff", 1<<20)))
	if len(signals) != 1 || signals[0].Event.Type != run.EventDebug {
		t.Fatalf("got %d signals, want one debug event", len(signals))
	}
	if text := signals[0].Event.Text; len(text) > 8<<10 || text != run.Readable(text) || !strings.Contains(text, "bytes cut") {
		t.Errorf("the note has %d bytes: %.80q", len(text), text)
	}
}

func FuzzDecode(f *testing.F) {
	for _, journal := range journals(f) {
		var seed strings.Builder
		for entry := range strings.Lines(journal) {
			if entry[0] == '<' || entry[0] == '>' {
				seed.WriteString(entry)
			}
		}
		f.Add(seed.String())
	}
	f.Fuzz(func(t *testing.T, journal string) {
		_, signals := play(t, journal, false)
		if _, replayed := play(t, journal, true); !reflect.DeepEqual(signals, replayed) {
			t.Fatal("a replay yields other signals")
		}
		calls, gates, replies := map[string]bool{}, map[string]bool{}, map[string]bool{}
		for _, s := range signals {
			set := 0
			for _, field := range reflect.ValueOf(s).Fields() {
				if !field.IsZero() {
					set++
				}
			}
			if set != 1 {
				t.Fatalf("%+v has %d fields set", s, set)
			}
			if s.Write != nil && (!json.Valid(s.Write) || strings.Contains(string(s.Write), "\n")) {
				t.Fatalf("%q is not one line of JSON", s.Write)
			}
			if g := s.Gate; g != nil {
				if gates[g.ID] || !calls[g.CallID] {
					t.Fatalf("%+v is a double, or has no open call", g)
				}
				gates[g.ID] = true
			}
			if e := s.Event; e != nil {
				switch {
				case e.Type == run.EventToolCall && !calls[e.ID], e.Type == run.EventToolResult && calls[e.ID]:
					calls[e.ID] = !calls[e.ID]
				case e.Type == run.EventText, e.Type == run.EventThinking:
					replies[e.Reply] = true
				case e.Type == run.EventDebug && (e.Voids == "" || replies[e.Voids]):
				default:
					t.Fatalf("%+v is out of place", e)
				}
			}
		}
	})
}
