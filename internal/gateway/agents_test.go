package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// These tests put the harness's own clients, and with them the providers' SDKs, in front of the gateway.

// talker is an agent in the middle of a conversation.
type talker struct {
	client   modelapi.Provider
	messages []chat.Message
	streamed string
}

func (r *rig) talker(w wire) *talker {
	client, err := modelapi.New(modelapi.Config{
		Model: run.ModelOf(w.provider, "m"), Traits: chat.Traits{Responses: new(w.name == "responses")},
		Gateway: "https://gateway", Token: token, Transport: r.plainClient().Transport,
	})
	must(r.t, err)
	return &talker{client: client, messages: []chat.Message{chat.User("go")}}
}

// next gets a reply, and answers its calls.
func (a *talker) next(t *testing.T) (modelapi.Reply, error) {
	a.streamed = ""
	reply, err := a.client.Stream(t.Context(), modelapi.Request{
		System: "Be brief.", Messages: a.messages,
		Tools: []chat.Tool{{Name: "bash", Description: "Runs it.", Schema: json.RawMessage(`{"type":"object","properties":{"command":{"type":"string"}}}`)}},
		Delta: func(kind run.EventType, text string) {
			if kind == run.EventText {
				a.streamed += text
			}
		},
	})
	if err != nil {
		return reply, err
	}
	a.messages = append(a.messages, reply.Message)
	for _, call := range reply.Calls() {
		result := &chat.Result{CallID: call.ID, Text: "the result", Image: &chat.Image{MediaType: "image/png", Base64: "cGljdHVyZQ=="}}
		a.messages = append(a.messages, chat.Message{Blocks: []chat.Block{{Result: result}}})
	}
	return reply, nil
}

func (a *talker) mustNext(t *testing.T) modelapi.Reply {
	t.Helper()
	reply, err := a.next(t)
	must(t, err)
	return reply
}

// eachTranslation runs a test for each agent's API with a fallback on each other API.
func eachTranslation(t *testing.T, steps []scripted.Step, test func(*testing.T, *rig, wire, *scripted.Model)) {
	eachStream(t, func(t *testing.T, agent wire) {
		for _, target := range wires {
			if target.provider == agent.provider {
				continue
			}
			t.Run("to "+target.name, func(t *testing.T) {
				model := named("other", steps...)
				r := open(t, agent.provider, failing(scripted.Fault{Status: 429, RetryAfter: time.Hour}),
					spare(t, run.ModelOf(target.provider, "other"), model),
					func(c *Config) { c.Targets[1].Entry.Responses = new(target.name == "responses") })
				test(t, r, agent, model)
			})
		}
	})
}

func TestAFallbackOnAnotherAPI(t *testing.T) {
	steps := []scripted.Step{
		{Thinking: "Let me see.", Text: "Looking \"now\".", Shell: "ls -l", Usage: scripted.Usage{Input: 100, Output: 20}},
		{Text: "All done."},
	}
	eachTranslation(t, steps, func(t *testing.T, r *rig, w wire, model *scripted.Model) {
		agent := r.talker(w)
		first := agent.mustNext(t)
		calls := first.Calls()
		if agent.streamed != `Looking "now".` || first.Text() != agent.streamed || first.Thought() || first.Tokens != 120 ||
			len(calls) != 1 || calls[0].Name != "bash" || gjson.Get(calls[0].Arguments, "command").Str != "ls -l" {
			t.Fatalf("got the reply %+v, streamed as %q", first, agent.streamed)
		}
		if second := agent.mustNext(t); second.Text() != "All done." || second.Stop != modelapi.Finished {
			t.Errorf("got the reply %+v", second)
		}

		asked := model.Requests()[1]
		if asked.System != "Be brief." || len(asked.ToolResults) != 1 || asked.ToolResults[0].Text != "the result" {
			t.Errorf("the fallback was asked %s", asked.Body)
		}
		// Chat Completions has no images in results, so its agents send them in a message, where they are not carried over.
		if w.name != "chat" && !strings.Contains(string(asked.Body), "cGljdHVyZQ==") {
			t.Errorf("the image is not in %s", asked.Body)
		}
		gotItsOwnBack := strings.Contains(string(asked.Body), "Let me see.") || strings.Contains(string(asked.Body), `"encrypted_content"`) ||
			(asked.API == scripted.Gemini && !strings.Contains(string(asked.Body), modelapi.GeminiUnsigned))
		if !gotItsOwnBack {
			t.Errorf("the fallback's thinking is not in %s", asked.Body)
		}
		if served := r.calls(3)[1]; served.Model.Name() != "other" || served.Usage.CostMicros != 7*120 || served.Asked().Name() != "m" {
			t.Errorf("got the call %+v", served)
		}
	})
}

func TestATranslationThatIsNotStreamed(t *testing.T) {
	eachTranslation(t, []scripted.Step{{Text: "Whole.", Shell: "ls"}}, func(t *testing.T, r *rig, w wire, _ *scripted.Model) {
		w = w.unstreamed()
		w.body = strings.NewReplacer(`[{"name":"bash"}],"messages"`, `[{"name":"bash","input_schema":{}}],"messages"`,
			`[{"name":"bash"}],"input"`, `[{"type":"function","name":"bash"}],"input"`).Replace(w.body)
		got := r.ask(w)
		if !gjson.Valid(got.body) || !strings.Contains(got.body, "Whole.") || !strings.Contains(got.body, `"bash"`) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestATranslationKeepsTheMeaningOfAFailure(t *testing.T) {
	t.Run("an overflow", func(t *testing.T) {
		eachTranslation(t, []scripted.Step{{Faults: []scripted.Fault{{Overflow: true}}}}, func(t *testing.T, r *rig, w wire, _ *scripted.Model) {
			_, err := r.talker(w).next(t)
			if failed, ok := errors.AsType[*modelapi.Error](err); !ok || failed.Fault != providererr.ContextOverflow {
				t.Errorf("got %v", err)
			}
		})
	})
	t.Run("a refusal", func(t *testing.T) {
		eachTranslation(t, []scripted.Step{{Text: "No.", Refuse: true}}, func(t *testing.T, r *rig, w wire, _ *scripted.Model) {
			if reply := r.talker(w).mustNext(t); reply.Stop != modelapi.Refused || !r.calls(2)[1].Refused {
				t.Errorf("got %+v", reply)
			}
		})
	})
	t.Run("a broken stream", func(t *testing.T) {
		steps := []scripted.Step{{Text: "One two three four five six seven eight nine ten.", Faults: []scripted.Fault{{Cut: true}}}}
		eachTranslation(t, steps, func(t *testing.T, r *rig, w wire, _ *scripted.Model) {
			_, err := r.talker(w).next(t)
			if failed, ok := errors.AsType[*modelapi.Error](err); !ok || !failed.Retry || r.calls(2)[1].Failure == nil {
				t.Errorf("got %v", err)
			}
		})
	})
}

func TestAWholeReplyToARequestForAStream(t *testing.T) {
	eachStream(t, func(t *testing.T, w wire) {
		model := playing(scripted.Step{Thinking: "Hm.", Text: "Looking.", Shell: "ls", Usage: scripted.Usage{Input: 100, Output: 20}})
		r := open(t, w.provider, withBody(model, `"stream":true`, `"stream":false`, ":streamGenerateContent", ":generateContent"))
		agent := r.talker(w)
		reply := agent.mustNext(t)
		if agent.streamed != "Looking." || len(reply.Calls()) != 1 || gjson.Get(reply.Calls()[0].Arguments, "command").Str != "ls" {
			t.Errorf("got %+v, streamed as %q", reply, agent.streamed)
		}
		if usage := r.calls(1)[0].Usage; usage.CostMicros != 300 || usage.Estimated {
			t.Errorf("got %+v", usage)
		}
	})
}

func chunks(choices ...string) string {
	var events string
	for _, choice := range choices {
		events += fmt.Sprintf("data: {\"choices\":[%s]}\n\n", choice)
	}
	return events + "data: [DONE]\n\n"
}

func TestWhatALooseServerPlainlyMeans(t *testing.T) {
	const stop = `{"delta":{},"finish_reason":"stop"}`
	for quirk, server := range map[string]http.Handler{
		"content in parts": answering(200, "text/event-stream", chunks(
			`{"delta":{"content":[{"type":"thinking","thinking":[{"type":"text","text":"Hm."}]},{"type":"text","text":"Hel"}]}}`,
			`{"delta":{"content":["lo."]}}`, stop)),
		"no reason for stopping":    answering(200, "text/event-stream", chunks(`{"delta":{"content":"Hello."}}`)),
		"a stream labelled as JSON": answering(200, "application/json", chunks(`{"delta":{"content":"Hello."}}`, stop)),
	} {
		t.Run(quirk, func(t *testing.T) {
			if reply := open(t, run.OpenAI, server).talker(wires[1]).mustNext(t); reply.Text() != "Hello." {
				t.Errorf("got %+v", reply)
			}
		})
	}
	t.Run("arguments as an object", func(t *testing.T) {
		server := answering(200, "text/event-stream", chunks(`{"delta":{"tool_calls":[{"id":"a","function":{"name":"bash","arguments":{"command":"ls"}}}]}}`, stop))
		if calls := open(t, run.OpenAI, server).talker(wires[1]).mustNext(t).Calls(); len(calls) != 1 || calls[0].Arguments != `{"command":"ls"}` {
			t.Errorf("got %+v", calls)
		}
	})
}

func TestEmptyReasoningGoesBack(t *testing.T) {
	server := &recorder{next: answering(200, "text/event-stream", chunks(
		`{"delta":{"reasoning_content":"","tool_calls":[{"id":"a","function":{"name":"bash","arguments":"{}"}}]},"finish_reason":"tool_calls"}`))}
	agent := open(t, run.OpenAI, server).talker(wires[1])
	agent.mustNext(t)
	agent.mustNext(t)
	if sent := server.last().Get(`messages.#(role=="assistant").reasoning_content`); !sent.Exists() {
		t.Errorf("the reasoning is not in %s", server.last())
	}
}

func TestAPolicyErrorAfterA200IsARefusal(t *testing.T) {
	for _, event := range []string{
		`{"type":"error","code":"cyber_policy","message":"Flagged."}`,
		`{"type":"error","error":{"type":"invalid_request_error","code":"bio_policy"}}`,
		`{"type":"response.failed","response":{"error":{"code":"cyber_policy","message":"Flagged."}}}`,
	} {
		r := open(t, run.OpenAI, answering(200, "text/event-stream", "data: "+event+"\n\n"))
		_, err := r.talker(wires[2]).next(t)
		failed, ok := errors.AsType[*modelapi.Error](err)
		if call := r.calls(1)[0]; !ok || failed.Retry || failed.Fault != providererr.ContentFiltered || !call.Refused || call.Failure != nil {
			t.Errorf("%s: got %v and %+v", event, err, call)
		}
	}
}

func TestAnEmptyAccountIsNotRetried(t *testing.T) {
	for _, body := range []string{
		`{"error":{"type":"rate_limit_error","code":"credit_balance_exhausted","message":"No credit."}}`,
		`{"error":{"code":"project_spend_limit_exceeded","message":"Over."}}`,
		`{"type":"error","error":{"type":"rate_limit_error","message":"Over.","details":{"error_code":"enforced_spend_limit_reached"}}}`,
	} {
		r := open(t, run.OpenAI, answering(429, "application/json", body))
		_, err := r.talker(wires[1]).next(t)
		failed, ok := errors.AsType[*modelapi.Error](err)
		if failure := r.calls(1)[0].Failure; !ok || failed.Retry || failure.Family != run.Unknown || !strings.Contains(failure.Message, "spending limit") {
			t.Errorf("%s: got %v and %+v", body, err, failure)
		}
	}
}
