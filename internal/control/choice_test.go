package control

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/dispatch/dispatch/internal/store"
)

// withCredentials is a rig whose server has this environment, and these stored credentials.
func withCredentials(t *testing.T, env map[string]string, stored ...credential.Credential) rig {
	r := newRig(t, sqlite(t))
	r.Keys = must(keyring.New(r.DB, func(name string) string { return env[name] }, "secret"))
	for _, c := range stored {
		must(r.Keys.Add(t.Context(), c, nil))
	}
	return r
}

func (r rig) choose(choice run.Choice, caller runs.Caller) (run.Run, error) {
	return r.Accept(r.t.Context(), run.Request{Prompt: "Work", Choice: choice}, caller)
}

var (
	anthropicKey = map[string]string{"ANTHROPIC_API_KEY": "key"}
	second       = credential.Credential{Name: "second", Provider: run.Anthropic, Key: "another"}
	tokyo        = credential.Credential{Name: "tokyo", Provider: run.Bedrock, Region: "ap-northeast-1"}
	google       = credential.Credential{Name: "google", Provider: run.Vertex, Project: "ours"}
	bob          = runs.Caller{Name: "bob", UserID: "bob"}
)

func TestFallbacksAreWrittenOut(t *testing.T) {
	r := withCredentials(t, map[string]string{"OPENAI_API_KEY": "key"}, second, tokyo, google)
	caller := ada
	caller.Keys = credential.Set{{Provider: run.Anthropic, Key: "mine"}}
	for written, want := range map[run.Fallback]run.Fallback{
		"second":             "second:anthropic/claude-haiku-4-5",
		"Second:opus":        "second:anthropic/claude-opus-5-6",
		"tokyo":              "tokyo:bedrock/jp.anthropic.claude-haiku-4-5-20251001-v1:0",
		"bedrock":            "bedrock/jp.anthropic.claude-haiku-4-5-20251001-v1:0",
		"vertex":             "vertex/claude-haiku-4-5",
		"gpt":                "openai/gpt-6.2-sol",
		"flash":              "vertex/gemini-3.8-flash",
		"openai/qwen3:30b":   "openai/qwen3:30b",
		"bedrock/us.a-v1:0":  "bedrock/us.a-v1:0",
		"google:vertex/opus": "google:vertex/claude-opus-5-6",
	} {
		got, err := r.choose(run.Choice{Model: "anthropic/claude-haiku-4-5", Fallbacks: []run.Fallback{written}}, caller)
		if err != nil || !slices.Equal(got.Fallbacks, []run.Fallback{want}) {
			t.Errorf("%s: got %v, %v", written, got.Fallbacks, err)
		}
	}
	for written, why := range map[run.Fallback]string{
		"third":                      "no stored credential, provider or short name",
		"third:opus":                 `no stored credential "third"`,
		"openai":                     "is not known on openai",
		"gemini/gemini-3.8-flash":    "set GEMINI_API_KEY",
		"second:openai/gpt-5.5":      "cannot reach",
		"anthropic/claude-haiku-4-5": "a key that the run already uses",
		"nowhere/model":              "unknown model",
	} {
		_, err := r.choose(run.Choice{Model: "anthropic/claude-haiku-4-5", Fallbacks: []run.Fallback{written}}, caller)
		r.refused(err, why)
	}
}

func TestOnlyListedFallbacksApply(t *testing.T) {
	r := withCredentials(t, anthropicKey, tokyo)
	r.apply("{agents: [{name: Dev, fallbacks: Opus, effort: HIGH}, {name: Pal}]}")
	for _, c := range []struct {
		request run.Request
		want    []run.Fallback
	}{
		{run.Request{}, []run.Fallback{"anthropic/claude-opus-5-6"}},
		{run.Request{Agent: "Pal"}, nil},
		{run.Request{Choice: run.Choice{Model: "opus"}}, nil},
		{run.Request{Choice: run.Choice{Fallbacks: []run.Fallback{run.NoFallback}}}, nil},
	} {
		c.request.Prompt = "Work"
		got := must(r.Accept(t.Context(), c.request, ada))
		if !slices.Equal(got.Fallbacks, c.want) || (got.Effort == run.EffortHigh) != (got.AgentName == "Dev") {
			t.Errorf("%+v: got %+v", c.request, got.Choice)
		}
	}
}

func TestFallbacksThatCannotServe(t *testing.T) {
	r := withCredentials(t, map[string]string{"ANTHROPIC_API_KEY": "key", "OPENAI_API_KEY": "key", "OPENAI_BASE_URL": "http://127.0.0.1:1"}, second)
	r.apply("{agents: [{name: Dev, fallbacks: [second, gone, flash, opus]}]}")
	got := must(r.choose(run.Choice{Model: "gpt"}, ada))
	if !slices.Equal(got.Fallbacks, []run.Fallback{"anthropic/claude-opus-5-6"}) || len(got.Warnings) != 3 {
		t.Errorf("got %v, with the warnings %q", got.Fallbacks, got.Warnings)
	}
	_, err := r.choose(run.Choice{Command: []string{"codex"}, Fallbacks: []run.Fallback{"second"}}, ada)
	r.refused(err, "give --model")
}

func TestATeamFileWithAMistypedFallbackIsRefused(t *testing.T) {
	r := withCredentials(t, anthropicKey, second)
	check := func(fallbacks ...run.Fallback) error {
		agent := teamfile.Agent{Name: "Dev", Choice: run.Choice{Fallbacks: fallbacks}}
		return r.CheckFallbacks(t.Context(), teamfile.Team{{Name: "default", Agents: []teamfile.Agent{agent}}})
	}
	if err := errors.Join(check("Second", "bedrock", "opus", "openai/new", "second:anthropic/new"), check("none")); err != nil {
		t.Errorf("good fallbacks are refused: %v", err)
	}
	r.refused(check("opus", "sonet"), "the fallback sonet of the agent Dev")
	r.refused(check("secnod:anthropic/new"), `no stored credential "secnod"`)
}

func TestASpareCredentialIsNotTheRunsOwn(t *testing.T) {
	work := credential.Credential{Name: "work", Provider: run.Anthropic, Key: "main"}
	r := withCredentials(t, nil, second, work)
	choice := run.Choice{Model: "sonnet", Fallbacks: []run.Fallback{"second"}}
	for range 2 { // The second time the fallback is written out, as for a retry.
		got := r.run(must(r.choose(choice, ada)).ID)
		if got.CredentialSource != "stored credential work" || len(got.Fallbacks) != 1 {
			t.Errorf("the run has %s and %v", got.CredentialSource, got.Fallbacks)
		}
		choice = got.Choice
	}
}

func TestAFallbackInAnotherRegionTakesThatRegionsProfile(t *testing.T) {
	europe := credential.Credential{Name: "zurich", Provider: run.Bedrock, Region: "eu-central-2"}
	r := withCredentials(t, nil, tokyo, europe)
	got := must(r.choose(run.Choice{Model: "bedrock/sonnet", Fallbacks: []run.Fallback{"zurich"}}, ada))
	if got.Model != "bedrock/jp.anthropic.claude-sonnet-5-6" || got.Fallbacks[0] != "zurich:bedrock/eu.anthropic.claude-sonnet-5-6" {
		t.Errorf("got %+v", got.Choice)
	}
}

func TestARateLimitBelongsToAKeyAndAModel(t *testing.T) {
	r := withCredentials(t, anthropicKey)
	one := r.run(must(r.choose(run.Choice{Model: "opus", Fallbacks: []run.Fallback{"sonnet"}}, ada)).ID).LimitIDs()
	other := r.run(must(r.choose(run.Choice{Model: "sonnet", Fallbacks: []run.Fallback{"opus"}}, ada)).ID).LimitIDs()
	if one[0] != other[1] || one[1] != other[0] || one[0] == one[1] {
		t.Errorf("got %v and %v", one, other)
	}
}

func TestAQueuedRunWaitsOnlyIfEveryModelIsLimited(t *testing.T) {
	r := withCredentials(t, anthropicKey)
	queued := r.run(must(r.choose(run.Choice{Fallbacks: []run.Fallback{"opus"}}, ada)).ID)
	for i, id := range queued.LimitIDs() {
		r.check(r.DB.Write(t.Context(), func(tx *store.Tx) error {
			return tx.LimitUntil(t.Context(), id, time.Now().Add(time.Hour/time.Duration(i+1)))
		}))
		wait := must(r.CheckBackoff(t.Context(), queued.ID))
		if want := time.Duration(i) * time.Hour / 2; wait.Duration.Round(time.Minute) != want {
			t.Errorf("with %d of 2 limited, the run waits for %v", i+1, wait.Duration)
		}
	}
}

func TestASubscriptionServesOnlyItsOwner(t *testing.T) {
	onClaude := run.Choice{Adapter: run.Claude}
	subscription := credential.Credential{Name: "max", Provider: run.Anthropic, Key: "token", Subscription: true}
	for where, r := range map[string]rig{
		"stored":                withCredentials(t, nil, subscription),
		"in the server's shell": withCredentials(t, map[string]string{"CLAUDE_CODE_OAUTH_TOKEN": "token"}),
		"stored as a key":       withCredentials(t, nil, credential.Credential{Name: "key", Provider: run.Anthropic, Key: "sk-ant-oat01-a", Bearer: true}),
		"as a bearer token":     withCredentials(t, map[string]string{"ANTHROPIC_AUTH_TOKEN": "sk-ant-oat01-a"}),
	} {
		if _, err := r.choose(onClaude, ada); err != nil {
			t.Errorf("%s, it does not serve the owner: %v", where, err)
		}
		_, err := r.choose(onClaude, bob)
		r.refused(err, "no API key")
		_, err = r.choose(run.Choice{Adapter: run.Claude, Fallbacks: []run.Fallback{"opus"}}, ada)
		r.refused(err, "the fallback anthropic/claude-opus-5-6: no API key")
	}

	r := withCredentials(t, nil, subscription)
	_, err := r.Accept(t.Context(), run.Request{Prompt: "Work", Choice: onClaude, Credential: "max"}, bob)
	r.refused(err, "serves only its owner's runs")
	_, err = r.choose(run.Choice{}, ada)
	r.refused(err, "give --adapter claude")

	// A token that comes with a request serves its sender, and not a member for whom the sender has a run act.
	r = withCredentials(t, nil)
	sender := ada
	sender.Keys = credential.Set{subscription}.Plain().SuppliedBy(run.Owner)
	must(r.choose(onClaude, sender))
	_, err = r.Accept(t.Context(), run.Request{Prompt: "Work", Choice: onClaude, ActingUserID: "bob"}, sender)
	r.refused(err, "no API key")
}

func TestTheServersCloudIdentityIsOnlyUsedOnRequest(t *testing.T) {
	r := withCredentials(t, map[string]string{"AWS_REGION": "us-east-1"})
	named := run.Choice{Model: "bedrock/sonnet"}
	if got := must(r.choose(named, ada)); got.Model != "bedrock/us.anthropic.claude-sonnet-5-6" {
		t.Errorf("got %s", got.Model)
	}
	for _, choice := range []run.Choice{{}, {Model: "sonnet"}} {
		_, err := r.choose(choice, ada)
		r.refused(err, "no API key for anthropic/")
	}

	posing := bob
	posing.Keys = credential.Set{{Provider: run.Bedrock, Region: "us-east-1", BaseURL: "https://bob.test", Ambient: true}}
	for _, member := range []runs.Caller{bob, posing} {
		_, err := r.choose(named, member)
		r.refused(err, "have the server's owner run")
	}
}

func TestWarnings(t *testing.T) {
	r := withCredentials(t, map[string]string{"ANTHROPIC_API_KEY": "key", "GEMINI_API_KEY": "key"})
	for _, c := range []struct {
		request run.Request
		want    string
	}{
		{run.Request{Choice: run.Choice{Model: "anthropic/new"}}, ""},
		{run.Request{Choice: run.Choice{Model: "sonnet", Effort: run.EffortMax}, BudgetCents: 100}, ""},
		{run.Request{Choice: run.Choice{Model: "anthropic/new"}, BudgetCents: 100}, "anthropic/new has no known price"},
		{run.Request{Choice: run.Choice{Fallbacks: []run.Fallback{"gemini/new"}}, BudgetCents: 100}, "gemini/new has no known price"},
		{run.Request{Choice: run.Choice{Model: "anthropic/claude-haiku-4-5", Effort: run.EffortLow}}, "takes no level of effort"},
	} {
		c.request.Prompt = "Work"
		got := strings.Join(must(r.Accept(t.Context(), c.request, ada)).Warnings, " ")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c.request, got)
		}
	}
	goal := must(r.Send(t.Context(), run.Request{Prompt: "/goal Work", Choice: run.Choice{Model: "anthropic/new"}}, ada, false))
	if len(goal.Warnings) != 1 {
		t.Errorf("a goal got the warnings %q", goal.Warnings)
	}
}
