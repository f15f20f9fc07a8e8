package scripted_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/platform/scripted"
)

func start(t *testing.T, text string) (*scripted.Model, func(path, body string) (int, string)) {
	t.Helper()
	script, err := scripted.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	model := scripted.New(script)
	return model, func(path, body string) (int, string) {
		w := httptest.NewRecorder()
		model.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(body)))
		return w.Code, w.Body.String()
	}
}

func messages(tools string, turns ...string) string {
	return fmt.Sprintf(`{"model":"m","max_tokens":9,"tools":[%s],"messages":[%s]}`, tools, strings.Join(turns, ","))
}

func user(text string) string { return fmt.Sprintf(`{"role":"user","content":%q}`, text) }

const (
	bash   = `{"name":"bash"}`
	called = `{"role":"assistant","content":[{"type":"tool_use","id":"a"}]}`
	result = `{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"pear"}]}`
)

func TestTheConversationPicksTheStep(t *testing.T) {
	_, post := start(t, `
scenes:
  - steps: [{text: any0}, {text: any1}]
  - {when: apple, steps: [{text: apple0, repeat: 2}, {text: apple2}]}
  - {when: pear, steps: [{text: pear0}]}`)
	for _, c := range []struct{ request, want string }{
		{messages(bash, user("hi")), "any0"},
		{messages(bash, user("hi"), called, result, user("a reminder")), "any1"},
		{messages(bash, user("pear, then apple")), "apple0"},
		{messages(bash, user("apple"), called, result), "apple0"},
		{messages(bash, user("apple"), called, result, called, result), "apple2"},
		{messages(bash, user("apple"), called, result, user("pear")), "pear0"},
		{messages(bash, user("pear"), called, result), scripted.EndText},
		{messages("", user("pear")), scripted.SideText},
	} {
		if _, body := post("/v1/messages", c.request); gjson.Get(body, "content.0.text").Str != c.want {
			t.Errorf("%s: got %s, want %s", c.request, body, c.want)
		}
	}
}

func TestCallsFitTheOfferedTools(t *testing.T) {
	_, post := start(t, `scenes: [{steps: [{shell: ls, timeoutSeconds: 2, calls: [{name: plan, arguments: {a: [1]}}]}]}]`)
	for _, c := range []struct{ shell, properties, plan, want string }{
		{"bash", `"timeout":{"description":"In seconds"}`, "plan", `{"command":"ls","timeout":2}`},
		{"Bash", `"timeout":{"description":"In milliseconds"}`, "mcp__dispatch__plan", `{"command":"ls","timeout":2000}`},
		{"shell", `"command":{"type":"array"},"timeout_ms":{}`, "dispatch_plan", `{"command":["bash","-c","ls"],"timeout_ms":2000}`},
		{"exec_command", `"cmd":{}`, "plan", `{"cmd":"ls"}`},
	} {
		tools := fmt.Sprintf(`{"name":"submit_plan"},{"name":%q},{"name":%q,"input_schema":{"properties":{%s}}}`, c.plan, c.shell, c.properties)
		_, body := post("/v1/messages", messages(tools, user("go")))
		want := fmt.Sprintf(`[[%q,%s],[%q,{"a":[1]}]]`, c.shell, c.want, c.plan)
		if got := gjson.Get(body, "content.#.[name,input]").Raw; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if gjson.Get(body, "content.0.id").Str == gjson.Get(body, "content.1.id").Str {
			t.Errorf("two calls share an id: %s", body)
		}
	}
}

func TestIllFormedConversationsAreRejected(t *testing.T) {
	_, post := start(t, "")
	for _, c := range []struct{ path, request string }{
		{"/v1/messages", messages(bash, user("go"), called, user("on"))},
		{"/v1/messages", messages(bash, user("go"), called, user("on"), result)},
		{"/v1/messages", messages(bash, user("go"), result)},
		{"/v1/messages", messages(bash, user(""))},
		{"/v1/chat/completions", `{"messages":[{"role":"user","content":"go"},{"role":"assistant","tool_calls":[{"id":"a"}]}]}`},
		{"/v1/responses", `{"input":[{"type":"function_call_output","call_id":"a","output":"x"}]}`},
		{"/v1beta/models/m:generateContent", `{"contents":[{"role":"user","parts":[]}]}`},
	} {
		if status, body := post(c.path, c.request); status != http.StatusBadRequest {
			t.Errorf("%s: got %d %s", c.request, status, body)
		}
	}
}

func TestEveryAPIRecordsTheSameConversation(t *testing.T) {
	for path, request := range map[string]string{
		"/v1/messages": `{"model":"m","max_tokens":9,"system":"be brief",` + `"tools":[` + bash + `],"messages":[` + user("go") + "," + called + "," + result + `]}`,
		"/v1/chat/completions": `{"model":"m","tools":[{"function":` + bash + `}],"messages":[{"role":"system","content":"be brief"},` + user("go") +
			`,{"role":"assistant","tool_calls":[{"id":"a"}]},{"role":"tool","tool_call_id":"a","content":"pear"}]}`,
		"/v1/responses": `{"model":"m","instructions":"be brief","tools":[` + bash + `],"input":[` + user("go") +
			`,{"role":"assistant","content":"so"},{"type":"function_call","call_id":"a"},{"type":"function_call_output","call_id":"a","output":"pear"}]}`,
		"/v1beta/models/m:generateContent": `{"systemInstruction":{"parts":[{"text":"be brief"}]},"tools":[{"functionDeclarations":[` + bash + `]}],"contents":[
			{"role":"user","parts":[{"text":"go"}]},{"role":"model","parts":[{"functionCall":{"name":"a"}}]},
			{"role":"user","parts":[{"functionResponse":{"name":"a","response":{"output":"pear"}}}]}]}`,
	} {
		model, post := start(t, "scenes: [{when: go, steps: [{}, {text: second}]}]")
		_, body := post(path, request)
		r := model.Requests()[0]
		got := fmt.Sprintln(r.Model, r.System, r.UserTexts, r.ToolResults, r.Tools, r.Scene, r.Step, r.Complete)
		if got != "m be brief [go] [{a pear false}] [bash] 0 1 true\n" || !strings.Contains(body, "second") {
			t.Errorf("%s: recorded %s and answered %s", path, got, body)
		}
	}
}

func TestFaultsAreServedInOrder(t *testing.T) {
	_, post := start(t, `scenes: [{when: a, steps: [{faults: [{status: 529}, {overflow: true}]}]}, {steps: [{faults: [{status: 500, always: true}]}]}]`)
	var got []int
	for _, text := range []string{"a", "b", "a", "b", "a"} {
		status, _ := post("/v1/messages", messages(bash, user(text)))
		got = append(got, status)
	}
	if fmt.Sprint(got) != "[529 500 400 500 200]" {
		t.Errorf("got %v", got)
	}
}

func TestHoldBlocksAfterTheFirstWord(t *testing.T) {
	model, _ := start(t, "scenes: [{steps: [{text: one two, hold: h, delay: 1ms}]}]")
	server := httptest.NewServer(model)
	defer server.Close()
	response, err := server.Client().Post(server.URL+"/v1/messages", "", strings.NewReader(`{"stream":true,`+messages(bash, user("go"))[1:]))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if held, err := model.Wait(t.Context(), func(r scripted.Request) bool { return r.Held }); err != nil || held.Ended {
		t.Fatalf("got %+v, %v", held, err)
	}
	model.Release("h")
	if body, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(body), "message_stop") {
		t.Fatalf("got %s, %v", body, err)
	}
}

func TestParseRefusesUnknownKeys(t *testing.T) {
	if _, err := scripted.Parse([]byte("scenes: [{steps: [{txet: hi}]}]")); err == nil || !strings.Contains(err.Error(), "txet") {
		t.Errorf("got %v", err)
	}
}
