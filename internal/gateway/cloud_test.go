package gateway

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/bedrock"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/upstream"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/testing/cloudtest"
)

func setEnv(t *testing.T, pairs ...string) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// cloudTarget starts a cloud's stand-in in front of a model. An empty key has the gateway sign in by itself, and never by a metadata address.
func cloudTarget(t *testing.T, name run.Model, key string, model http.Handler) Target {
	standIn := map[run.Provider]func(http.Handler, string) http.Handler{run.Bedrock: cloudtest.Bedrock, run.Vertex: cloudtest.Vertex, run.Azure: cloudtest.Azure}
	target := targetAt(t, name, standIn[name.Provider()](model, realKey))
	url := strings.TrimSuffix(target.Upstream.BaseURL, "/")
	c := credential.Credential{Provider: name.Provider(), BaseURL: url, Key: key, Ambient: key == ""}
	switch c.Provider {
	case run.Bedrock:
		c.Region = cloudtest.AWSRegion
		setEnv(t, cloudtest.AWSEnv()...)
	case run.Vertex:
		c.Region, c.Project = cloudtest.GoogleRegion, cloudtest.GoogleProject
		file := filepath.Join(t.TempDir(), "account.json")
		must(t, os.WriteFile(file, []byte(cloudtest.ServiceAccount(url)), 0o600))
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
		if key != "" {
			c.Key = cloudtest.ServiceAccount(url)
			must(t, os.Remove(file))
		}
	case run.Azure:
		c.BaseURL += "/openai/deployments/other/chat/completions?api-version=2025-01-01-preview"
		setEnv(t, cloudtest.AzureEnv(t, os.Getenv("PATH"))...)
	}
	target.Upstream = upstream.Config{Credential: c, SignIns: &upstream.SignIns{}}
	return target
}

func only(target Target) func(*Config) {
	return func(c *Config) { c.Targets = []Target{target} }
}

func TestCloudsServeThePlainAPI(t *testing.T) {
	messages, chat, responses, gemini := wires[0], wires[1], wires[2], wires[3]
	for _, c := range []struct {
		model run.Model
		key   string
		wire  wire
	}{
		{"bedrock/eu.anthropic.claude-haiku-4-5-20251001-v1:0", "", messages},
		{"bedrock/arn:aws:bedrock:eu-west-1:1:application-inference-profile/abc", "", messages},
		{"bedrock/eu.anthropic.claude-sonnet-5-5", cloudtest.BedrockKey, messages},
		{"vertex/claude-haiku-4-5@20251001", "", messages},
		{"vertex/gemini-3.8-flash", "", gemini},
		{"vertex/claude-sonnet-5-5", "a service account", messages},
		{"azure/gpt-5.5", "", responses},
		{"azure/ours", cloudtest.AzureKey, chat},
		{"azure/claude-sonnet-5-5", "", messages},
		{"azure/claude-opus-5-5", cloudtest.AzureKey, messages},
	} {
		for _, w := range []wire{c.wire, c.wire.unstreamed()} {
			t.Run(string(c.model)+" "+w.name, func(t *testing.T) {
				model := named(c.model.Name(), scripted.Step{Text: "Hello there.", Usage: scripted.Usage{Input: 1000, Output: 100}})
				r := open(t, w.provider, model, only(cloudTarget(t, c.model, c.key, model)))
				got := r.ask(w.asking(c.model.Plain().Name()))
				if got.status != http.StatusOK || !strings.Contains(got.body, "there.") {
					t.Fatalf("got %+v", got)
				}
				call := r.calls(1)[0]
				if call.Model != c.model || call.Asked() != c.model || call.Usage.Input != 1000 || call.Usage.Output != 100 {
					t.Errorf("got the call %+v", call)
				}
			})
		}
	}
}

// The stand-in, and so the gateway, is held to the request that Anthropic's own SDK makes for Bedrock.
func TestBedrockGetsWhatTheSDKWouldSend(t *testing.T) {
	const name = "eu.anthropic.claude-haiku-4-5-20251001-v1:0"
	type seen struct {
		Path string
		Body any
	}
	var requests []seen
	standIn := cloudtest.Bedrock(named(name, scripted.Step{Text: "Hello there."}), realKey)
	recording := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests = append(requests, seen{r.URL.Path, gjson.ParseBytes(body).Value()})
		r.Body = io.NopCloser(bytes.NewReader(body))
		standIn.ServeHTTP(w, r)
	})
	target := cloudTarget(t, "bedrock/"+name, "", nil)
	server := httptest.NewServer(recording)
	defer server.Close()
	target.Upstream.BaseURL = server.URL
	r := open(t, run.Anthropic, nil, only(target))

	identity := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return cloudtest.AWSIdentity, nil })
	t.Setenv("ANTHROPIC_BEDROCK_BASE_URL", server.URL)
	t.Setenv("AWS_BEARER_TOKEN_BEDROCK", "")
	for model, options := range map[string][]option.RequestOption{
		name:               {bedrock.WithConfig(aws.Config{Region: cloudtest.AWSRegion, Credentials: identity}), option.WithHTTPClient(server.Client())},
		"claude-haiku-4-5": {option.WithoutEnvironmentDefaults(), option.WithBaseURL("https://gateway/anthropic"), option.WithAPIKey(token), option.WithHTTPClient(r.plainClient())},
	} {
		client := anthropic.NewClient(append(options, option.WithMaxRetries(0), option.WithHeader("Anthropic-Beta", "one,two"))...)
		stream := client.Messages.NewStreaming(t.Context(), anthropic.MessageNewParams{
			Model: model, MaxTokens: 9, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("go"))},
		})
		text := ""
		for stream.Next() {
			text += stream.Current().Delta.Text
		}
		must(t, stream.Err())
		must(t, stream.Close())
		if text != scripted.SideText {
			t.Errorf("as %s, the reply is %q", model, text)
		}
	}
	if diff := cmp.Diff(requests[0], requests[1]); diff != "" {
		t.Errorf("the two requests differ:\n%s", diff)
	}
}

// plainClient reaches the gateway whatever the URL's scheme.
func (r *rig) plainClient() *http.Client {
	return &http.Client{Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
		request = request.Clone(request.Context())
		request.URL.Scheme = "http"
		return r.client.Transport.RoundTrip(request)
	})}
}

func TestCloudErrors(t *testing.T) {
	const name run.Model = "bedrock/eu.anthropic.claude-sonnet-5-5"
	ask := func(t *testing.T, step scripted.Step, env ...string) (answer, run.ModelCall) {
		r := open(t, run.Anthropic, nil, only(cloudTarget(t, name, "", named(name.Name(), step))))
		setEnv(t, env...)
		got := r.ask(wires[0].asking("claude-sonnet-5-5"))
		return got, r.calls(1)[0]
	}

	t.Run("an overflow is in Anthropic's shape", func(t *testing.T) {
		got, _ := ask(t, scripted.Step{Faults: []scripted.Fault{{Overflow: true}}})
		if !strings.Contains(gjson.Get(got.body, "error.message").Str, "prompt is too long") {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("an exception in a stream is an error event", func(t *testing.T) {
		got, call := ask(t, scripted.Step{Text: "One two three four.", Faults: []scripted.Fault{{StreamError: true}}})
		if !strings.Contains(got.body, "event: error") || call.Failure.Family != run.TransientUpstream {
			t.Errorf("got %+v and %+v", got, call.Failure)
		}
	})
	t.Run("a wrong secret", func(t *testing.T) {
		got, call := ask(t, scripted.Step{}, "AWS_SECRET_ACCESS_KEY=another")
		if got.status != http.StatusForbidden || !strings.Contains(call.Failure.Message, "the server's identity") {
			t.Errorf("got %+v and %+v", got, call.Failure)
		}
	})
	t.Run("no sign-in", func(t *testing.T) {
		got, call := ask(t, scripted.Step{}, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_SESSION_TOKEN=")
		if got.header.Get("X-Should-Retry") != "false" || !strings.Contains(call.Failure.Message, "aws sso login") {
			t.Errorf("got %+v and %+v", got, call.Failure)
		}
	})
	t.Run("a token that the cloud repeats is hidden", func(t *testing.T) {
		got, call := ask(t, scripted.Step{Faults: []scripted.Fault{{Status: 400, Message: "bad " + cloudtest.AWSIdentity.SessionToken}}})
		if strings.Contains(got.body+call.Failure.Message, cloudtest.AWSIdentity.SessionToken) {
			t.Errorf("got %+v and %+v", got, call.Failure)
		}
	})
}
