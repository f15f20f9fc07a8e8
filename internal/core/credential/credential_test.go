package credential

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestABaseURLCountsOnlyWithItsOwnKey(t *testing.T) {
	env := map[string]string{
		"OPENAI_BASE_URL": "https://other.test", "ANTHROPIC_BASE_URL": "https://own.test",
		"CLAUDE_CODE_OAUTH_TOKEN": "subscription", "ANTHROPIC_AUTH_TOKEN": " bearer\r\n",
	}
	got := FromEnv(func(name string) string { return env[name] }).Plain()
	want := Set{
		{Provider: run.Anthropic, BaseURL: "https://own.test", Key: "bearer", Bearer: true},
		{Provider: run.Anthropic, BaseURL: "https://own.test", Key: "subscription", Subscription: true},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	for adapter, want := range map[run.Adapter]bool{run.Claude: true, run.Builtin: false} {
		if _, found := got[1:].For(Use{Adapter: adapter, Provider: run.Anthropic}); found != want {
			t.Errorf("a subscription serves the %s adapter: %v", adapter, found)
		}
	}
}

func TestThePublicFormHoldsNoSecret(t *testing.T) {
	c := Credential{Key: "marker", BaseURL: "https://me:marker@api.test/v1?key=marker", Refresh: &Refresh{Token: "marker"}}
	shown, err := json.Marshal(c.Public())
	if err != nil || strings.Contains(string(shown), "marker") || c.Public().BaseURL != "https://api.test/v1" || c.Refresh.Token == "" {
		t.Errorf("got %s, %v", shown, err)
	}
}

func TestKeysAsPeoplePasteThem(t *testing.T) {
	for key, good := range map[string]bool{
		"sk-marker_1/A+b==": true, "not needed": true, "": true,
		`"marker"`: false, "OPENAI_API_KEY=marker": false, "export OPENAI_API_KEY='marker'": false,
		"marker\nmarker": false, "marker\u200b": false, "sk\u2013marker": false,
	} {
		err := Credential{Provider: run.OpenAI, Key: key}.Check()
		if (err == nil) != good || !good && (strings.Contains(err.Error(), "marker") || !strings.Contains(err.Error(), "OPENAI_API_KEY")) {
			t.Errorf("%q: got %v", key, err)
		}
	}
}
