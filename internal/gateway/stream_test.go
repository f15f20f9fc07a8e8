package gateway

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/upstream"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// FuzzStream checks that any bytes, however they are split, pass unchanged and are billed once and alike.
func FuzzStream(f *testing.F) {
	formats := []*wireFormat{messagesAPI, chatAPI, responsesAPI, geminiAPI}
	for i, w := range wires {
		for _, faults := range [][]scripted.Fault{nil, {{StreamError: true}}} {
			path := strings.NewReplacer("/anthropic", "", "/openai", "", "/gemini", "").Replace(w.path)
			request, recorder := httptest.NewRequestWithContext(f.Context(), http.MethodPost, path, strings.NewReader(w.body)), httptest.NewRecorder()
			request.Header.Set("X-Api-Key", realKey)
			playing(scripted.Step{Text: "a b", Shell: "ls", Faults: faults}).ServeHTTP(recorder, request)
			f.Add(uint8(i), recorder.Body.Bytes())
		}
	}
	prices, err := catalog.Load("prices.yaml", nil)
	if err != nil {
		f.Fatal(err)
	}
	targets, err := newTargets([]Target{{Model: "openai/m", Upstream: upstream.Config{Credential: credential.Credential{Provider: run.OpenAI}}}})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, which uint8, sent []byte) {
		var usages []run.Usage
		for _, reader := range []io.Reader{bytes.NewReader(sent), iotest.OneByteReader(bytes.NewReader(sent))} {
			l := &ledger{record: func(run.ModelCall) error { return nil }}
			x := &exchange{Gateway: &Gateway{config: Config{Catalog: prices, Ledger: l}}, target: targets[0], model: "openai/m"}
			s := newStream(newCall(context.Background(), x, modelRequest{format: formats[which%4]}), io.NopCloser(reader), bufio.NewReader(reader), func() error { return nil })
			passed, err := io.ReadAll(s)
			must(t, s.Close())
			last := l.entries[len(l.entries)-1]
			if !bytes.HasPrefix(sent, passed) || !last.Finished || last.Usage.CostMicros < 0 || err != nil && last.Failure == nil {
				t.Fatalf("passed %q with %v, and recorded %+v", passed, err, last)
			}
			usages = append(usages, last.Usage)
		}
		if usages[0] != usages[1] {
			t.Fatalf("got %+v", usages)
		}
	})
}

func TestUsageInItsRarerForms(t *testing.T) {
	for _, c := range []struct {
		api    *wireFormat
		events []string
		want   run.Tokens
	}{
		{messagesAPI, []string{
			`{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":7}}}`,
			`{"type":"message_delta","usage":{"input_tokens":6,"output_tokens":2,"iterations":[` +
				`{"type":"compaction","input_tokens":100,"output_tokens":10},{"type":"message","input_tokens":6}]}}`,
		}, run.Tokens{Input: 106, Output: 12, CacheRead: 7}},
		{chatAPI, []string{`{"usage":{"prompt_tokens":5,"completion_tokens":1,"total_tokens":16}}`}, run.Tokens{Input: 5, Output: 11}},
		{responsesAPI, []string{
			`{"type":"response.incomplete","response":{"usage":{"input_tokens":10,"input_tokens_details":{"cached_tokens":2,"cache_write_tokens":3}}}}`,
		}, run.Tokens{Input: 5, CacheRead: 2, CacheWrite: 3}},
		{geminiAPI, []string{`{"usageMetadata":{"promptTokenCount":5,"toolUsePromptTokenCount":2,"thoughtsTokenCount":-1}}`}, run.Tokens{Input: 7}},
	} {
		var got tally
		for _, event := range c.events {
			got.addEvent(c.api, []byte(event))
		}
		if got.tokens.Tokens != c.want {
			t.Errorf("%s: got %+v", c.events, got.tokens)
		}
	}
}

func TestEventsAreSplitAndBounded(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	events := eventReader{bufio.NewReader(strings.NewReader(": hi\r\ndata:a\r\ndata: " + long + "\r\n\r\ndata: " + long + long))}
	if _, data, err := events.next(15_000); err != nil || string(data) != "a\n "+long {
		t.Errorf("got %.20q, %v", data, err)
	}
	if _, _, err := events.next(15_000); !errors.Is(err, errEventTooLarge) {
		t.Errorf("got %v", err)
	}
}
