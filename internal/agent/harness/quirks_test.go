package harness_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// canned serves the first requests with the given bodies, as streams or else as HTTP 400, and hands on the rest.
func canned(rest http.Handler, bodies ...string) http.Handler {
	var served atomic.Int32
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch i := int(served.Add(1)) - 1; {
		case i >= len(bodies):
			rest.ServeHTTP(w, r)
		case strings.Contains(bodies[i], "data: "):
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, bodies[i])
		default:
			reject(w, bodies[i])
		}
	})
}

func event(kind, rest string) string {
	return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, rest)
}

func chunk(delta, finish string) string {
	return fmt.Sprintf("data: {\"choices\":[{\"delta\":%s,\"finish_reason\":%q}]}\n\n", delta, finish)
}

func callChunk(id, arguments, finish string) string {
	return chunk(fmt.Sprintf(`{"tool_calls":[{"index":0,"id":%q,"function":{"name":"bash","arguments":%q}}]}`, id, arguments), finish)
}

func TestRepeatedAndMissingCallIDs(t *testing.T) {
	const echo = `{"command":"echo hi"}`
	model := script()
	d := start(t, newLaunch(t, local, canned(model,
		chunk(`{"reasoning":"Hm."}`, "")+callChunk("0", echo, "")+callChunk("0", echo, "")+callChunk("", echo, "stop"),
		chunk(`{"reasoning_details":[{"type":"reasoning.text","text":"a"}]}`, "")+
			chunk(`{"reasoning_details":[{"type":"reasoning.text","text":"b","signature":"sig"}]}`, "")+
			callChunk("0", `{"command":`, "tool_calls")), nil))
	d.succeed("go")
	ids := map[string]bool{}
	for _, call := range d.events(run.EventToolCall, "") {
		ids[call.ID] = true
	}
	equal(t, len(ids), 4)
	equal(t, strings.Count(d.outline(), "gate"), 3)
	equal(t, d.text(run.EventThinking), "Hm.")
	contains(t, last(model).ToolResults[3].Text, "JSON object")
	contains(t, string(last(model).Body), `"reasoning":"Hm."`, `"text":"ab","signature":"sig"`)
}

func TestACutReplyIsContinuedAndItsCallNeverRuns(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		cut := chunk(`{"content":"First "}`, "") + callChunk("a", `{"command":"rm -r build"}`, "length")
		switch name {
		case gpt:
			cut = event("response.output_text.delta", `,"delta":"First "`) +
				event("response.output_item.done", `,"item":{"type":"function_call","call_id":"a","name":"bash","arguments":"{"}`) +
				event("response.incomplete", `,"response":{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}}`)
		case gemini:
			cut = `data: {"candidates":[{"content":{"parts":[{"text":"First "},{"functionCall":{"name":"bash"}}]},"finishReason":"MAX_TOKENS"}]}` + "\n\n"
		case claude:
			cut = event("content_block_start", `,"index":0,"content_block":{"type":"text","text":"First "}`) +
				event("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":"a","name":"bash","input":{}}`) +
				event("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":"{\"command\":\"rm"}`) +
				event("message_delta", `,"delta":{"stop_reason":"max_tokens"}`) + event("message_stop", "")
		}
		model := script()
		d := start(t, newLaunch(t, name, canned(model, cut), nil))
		d.succeed("go")
		equal(t, d.outline(), "taken idle")
		equal(t, d.text(run.EventText), "First "+scripted.EndText)
		contains(t, last(model).UserTexts[1], "output limit")

		d = start(t, newLaunch(t, name, canned(model, cut, cut, cut, cut, cut), nil))
		contains(t, d.ask("go").Failure.Message, "output limit")
	})
}

func TestRejectedParametersAreGivenUp(t *testing.T) {
	model := script()
	start(t, newLaunch(t, claude, canned(model, "adaptive thinking is not supported on this model", "max_tokens: 32000 > 16000"), nil)).succeed("go")
	contains(t, string(last(model).Body), `"max_tokens":16000`, `"budget_tokens":8000`)

	start(t, newLaunch(t, local, canned(model, "tools need reasoning_effort to be none"), nil)).succeed("go")
	contains(t, string(last(model).Body), `"reasoning_effort":"none"`)
}

func TestWhatAProviderNeedsBackGoesBack(t *testing.T) {
	const signed = `"extra_content":{"google":{"thought_signature":"sig"}}`
	model := script()
	start(t, newLaunch(t, local, canned(model,
		chunk(`{"tool_calls":[{"id":"a",`+signed+`,"function":{"name":"find","arguments":"{}"}}]}`, "stop")), nil)).succeed("go")
	contains(t, string(last(model).Body), signed)

	start(t, newLaunch(t, gpt, canned(model, "Your organization must be verified to generate reasoning summaries.",
		event("response.output_item.done", `,"item":{"type":"message","phase":"commentary","content":[{"type":"output_text","text":"Looking."}]}`)+
			event("response.output_item.done", `,"item":{"type":"function_call","call_id":"a","name":"find","arguments":"{}"}`)+
			event("response.completed", "")), nil)).succeed("go")
	contains(t, string(last(model).Body), `{"content":"Looking.","role":"assistant","phase":"commentary","type":"message"}`)
	equal(t, strings.Contains(string(last(model).Body), "summary"), false)
}

func TestAProxyWithoutTheResponsesAPI(t *testing.T) {
	model, proxy := script(), http.NewServeMux()
	proxy.Handle("/v1/chat/completions", canned(model, useResponses, useResponses))
	start(t, newLaunch(t, local, proxy, nil)).succeed("go")
	contains(t, string(last(model).Body), `"reasoning_effort":"none"`)
}

func TestErrorsInsideAResponse(t *testing.T) {
	const overflow = `"code":"context_length_exceeded","message":"Your input exceeds the context window of this model."`
	for _, stream := range []string{
		event("error", ","+overflow), event("error", `,"error":{`+overflow+`}`), event("response.failed", `,"response":{"error":{`+overflow+`}}`),
	} {
		equal(t, start(t, newLaunch(t, gpt, canned(script(), stream), nil)).ask("go").Failure.Code, "contextOverflow")
	}
}

func TestThinkingThatIsRefusedStaysOut(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		if name == gemini {
			return // Its thinking is never sent back.
		}
		stale := scripted.Fault{Status: 400, Message: "Invalid `signature` in `thinking` block. The block is bound to a different conversation."}
		model := script(scripted.Step{Thinking: "Old.", Shell: "true"}, scripted.Step{Thinking: "New.", Text: "Done.", Faults: []scripted.Fault{stale}})
		launch := newLaunch(t, name, model, nil)
		d := start(t, launch)
		d.succeed("go")
		launch.Resume = d.session
		start(t, launch).succeed("go on")
		body := string(last(model).Body)
		equal(t, strings.Count(body, "New.")+strings.Count(body, `"encrypted_content"`), 1)
		equal(t, strings.Contains(body, "Old."), false)
	})
}

func writeImage(t *testing.T, path string, width, height int) {
	var encoded bytes.Buffer
	must(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, width, height))))
	must(t, os.WriteFile(path, encoded.Bytes(), 0o600))
}

func reading(paths ...string) (step scripted.Step) {
	for _, path := range paths {
		step.Calls = append(step.Calls, scripted.Call{Name: "read", Arguments: map[string]any{"path": path}})
	}
	return step
}

func TestOnlyTheImageThatIsRefusedIsLeftOut(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		const pngStart = "iVBORw0KGgo"
		var bad string
		model := script(reading("good.png"), reading("good.png", "bad.png"), reading("good.png"))
		picky := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if bytes.Contains(body, []byte(bad)) {
				reject(w, "Could not process image")
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			model.ServeHTTP(w, r)
		})
		launch := newLaunch(t, name, picky, nil)
		writeImage(t, filepath.Join(launch.Dir, "good.png"), 2, 2)
		writeImage(t, filepath.Join(launch.Dir, "bad.png"), 3, 3)
		data, err := os.ReadFile(filepath.Join(launch.Dir, "bad.png"))
		must(t, err)
		bad = base64.StdEncoding.EncodeToString(data)

		d := start(t, launch)
		d.succeed("go")
		launch.Resume = d.session
		resumed := start(t, launch)
		resumed.succeed("go on")
		equal(t, strings.Count(string(last(model).Body), pngStart), 3)
		equal(t, strings.Count(string(last(model).Body), "not shown"), 1)
		equal(t, len(resumed.events(run.EventDebug, "adapted")), 0)
	})
}

func TestImagesAreScaledDownOrRefusedEarly(t *testing.T) {
	model := script(reading("wide.png", "broken.png"))
	launch := newLaunch(t, claude, model, nil)
	writeImage(t, filepath.Join(launch.Dir, "wide.png"), 9000, 90)
	must(t, os.WriteFile(filepath.Join(launch.Dir, "broken.png"), []byte("\x89PNG\r\n\x1a\n\x00"), 0o600))
	start(t, launch).succeed("go")
	contains(t, last(model).ToolResults[0].Text, "9000×90 pixels, shown at 2000×20")
	contains(t, last(model).ToolResults[1].Text, "damaged image")

	launch.Traits.Images = new(false)
	start(t, launch).succeed("go")
	contains(t, last(model).ToolResults[0].Text, "not shown")
}

func TestReasoningGoesWithEveryReplyWhereThatIsDemanded(t *testing.T) {
	model := script()
	start(t, newLaunch(t, local, canned(model, callChunk("a", `{"command":"true"}`, "tool_calls"),
		"The `reasoning_content` in the thinking mode must be passed back to the API."), nil)).succeed("go")
	contains(t, string(last(model).Body), `"reasoning_content":""`)
}

func TestAModelThatNeverStopsWritingIsEnded(t *testing.T) {
	endless := slices.Repeat([]string{chunk(`{"content":"and so on, "}`, "length")}, 100)
	contains(t, start(t, newLaunch(t, local, canned(script(), endless...), nil)).ask("go").Failure.Message, "5 replies in a row")
}
