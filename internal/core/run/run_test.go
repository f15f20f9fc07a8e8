package run

import (
	"encoding/json"
	"flag"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestConclude(t *testing.T) {
	plan := Run{Log: Log{Mode: PlanMode}}
	planned := plan
	planned.Plan = &Plan{}
	for name, c := range map[string]struct {
		run     Run
		ending  Ending
		want    Verdict
		summary string
	}{
		"clean":            {ending: Ending{Spoke: true, Calls: 2, Denied: 1}, want: Verdict{Completed, Finished, "", true}, summary: "last words"},
		"with its plan":    {planned, Ending{Spoke: true}, Verdict{Completed, Finished, "", true}, "last words"},
		"without its plan": {plan, Ending{Spoke: true}, Verdict{Completed, Empty, SilentRun, false}, "submit_plan"},
		"no output":        {want: Verdict{Completed, Empty, SilentRun, false}, summary: "no output"},
		"refused":          {plan, Ending{Spoke: true, Refused: true}, Verdict{Completed, Blocked, "", false}, "refused"},
		"all denied":       {ending: Ending{Spoke: true, Calls: 2, Denied: 2}, want: Verdict{Completed, Blocked, "", false}, summary: "denied"},
		"denied, no plan":  {plan, Ending{Spoke: true, Calls: 1, Denied: 1}, Verdict{Completed, Empty, SilentRun, false}, "submit_plan"},
		"watchdog":         {ending: Ending{Failure: Failf(SilentRun, "why")}, want: Verdict{Errored, Stalled, SilentRun, false}, summary: "why"},
		"lost":             {ending: Ending{Failure: Failf(ProcessLost, "why")}, want: Verdict{Errored, Dead, ProcessLost, false}, summary: "why"},
		"budget":           {ending: Ending{Failure: Failf(BudgetExceeded, "why")}, want: Verdict{Errored, Failed, BudgetExceeded, false}, summary: "why"},
		"stopped":          {ending: Ending{StoppedBy: "ada", Failure: Failf(ProcessLost, "why")}, want: Verdict{Errored, Failed, "", false}, summary: "ada"},
	} {
		c.run.Conclude(c.ending, "last words")
		if r := c.run; r.Verdict != c.want || !strings.Contains(r.Summary, c.summary) || (r.Remedy == "") != r.Delivered {
			t.Errorf("%s: got %+v, %q, %q", name, r.Verdict, r.Summary, r.Remedy)
		}
	}
}

func TestRecover(t *testing.T) {
	now := time.Now()
	var r Run
	var waits []time.Duration
	for r.Conclude(Ending{Failure: Failf(ProcessLost, "")}, ""); len(waits) < 9; {
		recovery, ok := r.Recover(now, time.Second)
		if !ok {
			break
		}
		waits, r.Recoveries = append(waits, recovery.NotBefore.Sub(now)), recovery.Recoveries
	}
	if want := []time.Duration{time.Second, 4 * time.Second, 16 * time.Second}; !reflect.DeepEqual(waits, want) {
		t.Errorf("the waits are %v, want %v", waits, want)
	}
	r.Conclude(Ending{Failure: &Failure{Family: TransientUpstream, RetryAt: now.Add(time.Hour)}}, "")
	if recovery, ok := r.Recover(now, time.Second); !ok || recovery != (Recovery{now.Add(time.Hour), MaxRecoveries, 1}) {
		t.Errorf("a reset time must use up no attempt: %+v", recovery)
	}
	r.Ending.Failure.RetryAt, r.Waits = now.Add(time.Second), maxWaits
	if _, ok := r.Recover(now, time.Second); ok {
		t.Error("a reset time that never holds was waited out without end")
	}
	r.Recoveries = 0
	r.Conclude(Ending{Failure: Failf(Unknown, "")}, "")
	if _, ok := r.Recover(now, time.Second); ok {
		t.Error("an unknown failure was recovered")
	}
}

func TestRequestJSON(t *testing.T) {
	var got Request
	err := json.Unmarshal([]byte(`{"prompt":"p","repos":["/a",{"location":"/b","ref":"v1"}],"model":"openai/meta/llama","silence":"2H"}`), &got)
	want := Request{Prompt: "p", Repos: []Source{{Location: "/a"}, {Location: "/b", Ref: "v1"}}, Choice: Choice{Model: "openai/meta/llama"}, Silence: Duration(2 * time.Hour)}
	if err != nil || got.Validate() != nil || !reflect.DeepEqual(got, want) || got.Model.Name() != "meta/llama" {
		t.Errorf("got %+v, %v", got, err)
	}
	for input, cause := range map[string]string{
		`{"promt":"p"}`:                               `unknown field "promt"`,
		`{"prompt":"p","repos":[{"url":"x"}]}`:        `unknown field "url"`,
		`{"prompt":"p","silence":"5h"}`:               "out of range",
		`{"prompt":"p","silence":"soon"}`:             "not a duration",
		`{"prompt":"p","budgetCents":-1}`:             "out of range",
		`{"prompt":"p","space":"a\nb"}`:               "cannot be a name",
		`{"prompt":"p","approvals":"yes"}`:            "unknown approvals",
		`{"prompt":"p","gitIdentity":{"name":"<a>"}}`: "git identity",
	} {
		var r Request
		if err = json.Unmarshal([]byte(input), &r); err == nil {
			err = r.Validate()
		}
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %s", input, err, cause)
		}
	}
}

func TestChoiceOr(t *testing.T) {
	gemini := Choice{Adapter: ACP, Command: []string{"gemini"}, Model: "gemini/pro"}
	for _, c := range [][3]Choice{
		{{}, gemini, gemini},
		{{Model: "gemini/flash"}, gemini, {Adapter: ACP, Command: gemini.Command, Model: "gemini/flash"}},
		{{Adapter: Claude}, gemini, {Adapter: Claude}},
		{{Command: []string{"codex"}}, gemini, {Adapter: ACP, Command: []string{"codex"}}},
		{{Adapter: Builtin}, {Model: "openai/x"}, {Adapter: Builtin, Model: "openai/x"}},
	} {
		if got := c[0].Or(c[1]); !reflect.DeepEqual(got, c[2]) {
			t.Errorf("%+v or %+v is %+v, want %+v", c[0], c[1], got, c[2])
		}
	}
}

func TestAnyEventIsStorable(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	rapid.Check(t, func(t *rapid.T) {
		bytes := rapid.SliceOf(rapid.Byte())
		text := strings.Repeat(string(bytes.Draw(t, "text")), rapid.SampledFrom([]int{1, 20_000}).Draw(t, "times"))
		e := Event{Text: text, Name: text, Arguments: bytes.Draw(t, "arguments")}.Storable()
		data, err := json.Marshal(e)
		if err != nil || !utf8.Valid(data) || !utf8.ValidString(e.Text) || strings.Contains(e.Text+e.Name, "\x00") || len(e.Text) > MaxEventBytes+100 {
			t.Fatalf("%v: %.200q", err, data)
		}
	})
}
