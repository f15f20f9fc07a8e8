//go:build real

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// These tests run real models on llama.cpp: see `make test-real`. The chat model is far too small to do a task,
// so they assert the protocol and the accounting.

// The sizes of the context and of a reply, in tokens. The model often repeats itself until it is stopped.
const (
	realContext = 3072
	realReply   = 32
)

// startLlama starts llama.cpp's server on one of the installed models, and returns its URL once it has loaded that.
func (w *world) startLlama(model string, flags ...string) string {
	program := filepath.Join(testenv.Root(), ".tools", "llama", "bin", "llama-server")
	if _, err := os.Stat(program); err != nil {
		program = testenv.Tool(w.t, "llama-server")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	w.check(free.Close())

	var log bytes.Buffer
	server := exec.Command(program, append(flags, "--model", filepath.Join(testenv.Root(), ".tools", "models", model),
		"--host", "127.0.0.1", "--port", port, "--api-key", providerKey, "--parallel", "1", "--cache-ram", "0")...)
	server.Env, server.Stdout, server.Stderr = []string{"HOME=" + w.dir}, &log, &log
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	w.check(server.Start())
	w.t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		if w.t.Failed() {
			w.t.Logf("llama.cpp's log ends with:\n%s", log.Bytes()[max(0, log.Len()-3000):])
		}
	})
	url := "http://127.0.0.1:" + port
	w.eventually("llama.cpp", func() bool {
		response, err := http.Get(url + "/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return url
}

// witness passes requests on to the server, and adds up the tokens that the server itself reports.
// It changes one thing: a Messages request has its own limit on the reply, which it lowers to the server's.
type witness struct {
	server string

	mu       sync.Mutex
	paths    []string
	statuses []int
	prompt   int64
	output   int64
	// resultsSeen counts the accepted requests that held a tool's result.
	resultsSeen int
}

func (s *witness) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path == "/v1/messages" {
		body, _ = sjson.SetBytes(body, "max_tokens", realReply)
	}
	request, _ := http.NewRequestWithContext(r.Context(), r.Method, s.server+r.URL.Path, bytes.NewReader(body))
	request.Header = r.Header.Clone()
	request.Header.Del("Accept-Encoding")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	if r.Method == http.MethodPost {
		s.paths = append(s.paths, r.URL.Path)
		s.statuses = append(s.statuses, response.StatusCode)
		s.count(reply)
		holdsResult := func(mark string) bool { return bytes.Contains(body, []byte(mark)) }
		if response.StatusCode == http.StatusOK && slices.ContainsFunc([]string{`"tool_call_id"`, `"function_call_output"`, `"tool_result"`}, holdsResult) {
			s.resultsSeen++
		}
	}
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(reply)
}

func (s *witness) count(reply []byte) {
	for line := range strings.Lines(string(reply)) {
		event := gjson.Parse(strings.TrimPrefix(line, "data: "))
		for _, usage := range []gjson.Result{event.Get("usage"), event.Get("message.usage"), event.Get("response.usage")} {
			s.prompt += usage.Get("prompt_tokens").Int() + usage.Get("input_tokens").Int() + usage.Get("cache_read_input_tokens").Int()
			s.output += usage.Get("completion_tokens").Int() + usage.Get("output_tokens").Int()
		}
	}
}

// filler is a prompt of about a quarter of the context.
func filler(topic string) string {
	var text strings.Builder
	for i := range 55 {
		fmt.Fprintf(&text, "Note %d: the %s is in good order today.\n", i, topic)
	}
	return text.String() + "\nWhat is the capital of France? Answer in one word."
}

func TestRealModel(t *testing.T) {
	w := newWorld(t, setup{unstarted: true})
	url := w.startLlama("chat.gguf", "--alias", "smol", "--ctx-size", strconv.Itoa(realContext), "--predict", strconv.Itoa(realReply), "--temp", "0",
		"--flash-attn", "on", "--jinja", "--chat-template-file", "testdata/tools.jinja")
	w.check(os.MkdirAll(string(w.home), 0o700))
	const price = "input: 1, output: 10, cacheRead: 1"
	w.write("user/data/prices.yaml", "models: {smol: {"+price+"}, smol-responses: {"+price+", responses: true}}")
	w.start()
	// Bold believes in a far larger context than there is, and so runs into the server's limit.
	w.applyTeam(`{agents: [{name: Dev}, {name: Bold, contextTokens: 100000}]}`)

	for _, api := range []struct {
		path     string
		provider run.Provider
		flags    []string
	}{
		{"/v1/chat/completions", run.OpenAI, nil},
		{"/v1/responses", run.OpenAI, []string{"--model=openai/smol-responses"}},
		{"/v1/messages", run.Anthropic, []string{"--model=anthropic/smol"}},
	} {
		t.Run(filepath.Base(api.path), func(t *testing.T) {
			seen := &witness{server: url}
			proxy := httptest.NewServer(seen)
			defer proxy.Close()
			w := w.in(t)
			w.modelURL = proxy.URL
			w.env = slices.Concat(w.env, []string{"ANTHROPIC_API_KEY="}, w.keyEnv(api.provider))

			var billed run.Usage
			ask := func(prompt string, flags ...string) []run.Event {
				l := w.run(prompt, slices.Concat(api.flags, flags)...)
				t.Logf("%s: %s, %s", l.Model, l.Outcome(), run.Headline(l.Summary, 150))
				ramblesOn := strings.Contains(l.Summary, "reached the output limit")
				if l.Attempt > 0 || (l.Status != run.Completed && !ramblesOn) || !strings.HasPrefix(l.Model.Name(), "smol") {
					t.Fatalf("attempt %d of the run ended as %s on %s: %s", l.Attempt, l.Status, l.Model, l.Summary)
				}
				billed = billed.Add(l.Usage)
				return w.events(l.ID)
			}

			events := ask("Call the bash tool with the command ls.")
			if !slices.ContainsFunc(events, func(e run.Event) bool { return e.Type == run.EventToolResult && !e.Partial }) || seen.resultsSeen == 0 {
				t.Errorf("no tool call went there and back in %d events", len(events))
			}

			agents := []string{"Bold"}
			if api.flags == nil {
				agents = append(agents, "Dev")
			}
			for _, agent := range agents {
				before := len(seen.statuses)
				compacted := false
				for _, topic := range []string{"garden", "kitchen", "library", "harbour"} {
					if compacted = len(withCode(ask(filler(topic), "--agent", agent, "--space", agent+filepath.Base(api.path)), "compacted")) > 0; compacted {
						break
					}
				}
				// Dev has been told the server's context by its list of models, and compacts in time.
				if overflowed := slices.Contains(seen.statuses[before:], http.StatusBadRequest); !compacted || overflowed != (agent == "Bold") {
					t.Errorf("%s compacted: %t, and the server answered %v", agent, compacted, seen.statuses[before:])
				}
			}

			if paths := slices.Compact(seen.paths); !slices.Equal(paths, []string{api.path}) {
				t.Errorf("the server was called at %v", paths)
			}
			if billed.Input+billed.CacheRead != seen.prompt || billed.Output != seen.output || billed.CostMicros != seen.prompt+10*seen.output || billed.Estimated {
				t.Errorf("the runs were billed %+v, and the server counted %d in and %d out", billed, seen.prompt, seen.output)
			}
			t.Logf("%d calls, %d tokens in, %d out", len(seen.statuses), seen.prompt, seen.output)
		})
	}
}

func TestRealEmbeddings(t *testing.T) {
	w := newWorld(t, setup{unstarted: true})
	url := w.startLlama("embedding.gguf", "--embeddings")
	w.serverEnv = append(w.serverEnv, "DISPATCH_EMBEDDING_URL="+url+"/v1", "DISPATCH_EMBEDDING_MODEL=minilm", "DISPATCH_EMBEDDING_KEY="+providerKey)
	w.start()

	// No question has a word in common with its fact, so only their meaning can join them.
	facts := map[string]string{
		"Which database do we use?":         "Records live in PostgreSQL.",
		"When can we ship a version?":       "Releases happen on Tuesdays only.",
		"How should code be formatted?":     "Indent source files with tabs, never spaces.",
		"Why was a customer charged twice?": "Payment webhooks from Stripe can arrive more than once.",
	}
	// The first is longer than the model can read. It must not hold up those after it.
	w.dispatch("memory", "add", strings.Repeat("zq7 x9k ", 240))
	for _, fact := range facts {
		w.dispatch("memory", "add", fact)
	}
	for question, fact := range facts {
		w.eventually("the answer to "+question, func() bool {
			return gjson.Get(w.dispatch("memory", "search", question, "--json"), "0.text").Str == fact
		})
	}
}
