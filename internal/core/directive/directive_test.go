package directive

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

var (
	skills = []string{"plan", "review"}
	agents = []string{"Dev", "QA", "dev-ops", "types", "Zoë"}
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Directive{
		"/todo":                       {Kind: Todo},
		"\uFEFF\r\n\r\n /COMPACT\r\n": {Kind: Compact},
		"@Dev /plan add login":        {Kind: Plan, Text: "add login"},
		"@Dev, @QA: /Goal\na\n b":     {Kind: Goal, Text: "a\n b"},
		"/loop x --max 3":             {Kind: Loop, Text: "x --max 3"},
		"/Skill:Plan now":             {Kind: Skill, Skill: "plan", Text: "now"},
		"/review it":                  {Kind: Skill, Skill: "review", Text: "it"},
	} {
		if got, err := Parse(text, skills); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "/", "@Dev", "/etc/hosts is wrong", "/plans", "/plan/x", "/plain", "/skill", " use /plan\n", "@types/node /plan", "//plan"} {
		if got, err := Parse(text, skills); err != nil || got != (Directive{Kind: Plain, Text: text}) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	_, err := Parse("/skill:nope x", skills)
	if _, invalid := errors.AsType[*run.InvalidError](err); !invalid || !strings.Contains(err.Error(), "plan, review") {
		t.Errorf("an unknown skill gave %v", err)
	}
}

func TestMentions(t *testing.T) {
	for text, want := range map[string]string{
		"@qa, then @DEV. And @QA!":                         "QA Dev",
		"(@dev-ops) **@Dev**'s _@QA_ @ZOË?":                "dev-ops Dev QA Zoë",
		"\uFEFF@Dev/@QA,@types":                            "Dev QA types",
		"@Developer @Dev.com @nobody @ Dev":                "",
		"me@dev a+@dev me@dev.com @dev@host.org \\@Dev":    "",
		"@types/node https://x.org/?u=@dev x.org/@QA":      "",
		"`@Dev` ``a ` @QA`` `a\n@types`":                   "",
		"a ` @Dev\n\n@QA ` b":                              "Dev QA",
		"````go\r\n@Dev\r\n```\r\n\r\n@Dev\r\n````\r\n@QA": "QA",
		"- ~~~\n  @Dev\n  ~~~\n@QA\n```\n@types":           "QA",
		"```@Dev``` @QA":                                   "QA",
	} {
		if got := strings.Join(Mentions(text, agents), " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

var messages = rapid.Map(rapid.SliceOf(rapid.OneOf(rapid.String(),
	rapid.SampledFrom([]string{"@", "@Dev", "@qa", "/", "/plan", "/skill:", "review", " ", "\n", "`", "```", ".", "\xff"}),
)), func(parts []string) string { return strings.Join(parts, "") })

func TestAnyMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := messages.Draw(t, "text")
		if d, err := Parse(text, skills); err == nil && (!strings.Contains(text, d.Text) || d.Kind == Plain && d.Text != text) {
			t.Fatalf("the text was changed: %+v", d)
		}
		if d, err := Parse("\n@Dev /GOAL "+text, skills); err != nil || d != (Directive{Kind: Goal, Text: strings.TrimSpace(text)}) {
			t.Fatalf("got %+v, %v", d, err)
		}
		got := Mentions(text, agents)
		if len(slices.Compact(slices.Sorted(slices.Values(got)))) != len(got) {
			t.Fatalf("mentioned twice: %q", got)
		}
		if crlf := Mentions(strings.ReplaceAll(text, "\n", "\r\n"), agents); !slices.Equal(got, crlf) {
			t.Fatalf("CRLF gives %q, LF %q", crlf, got)
		}
		fence := strings.Repeat("~", len(text)+3)
		if got := Mentions(fence+"\n"+text+"\n"+fence+"\n@types", agents); !slices.Equal(got, []string{"types"}) {
			t.Fatalf("around a fence: %q", got)
		}
	})
}

func TestMentionableNamesAreFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-zA-Zé語0-9]{1,3}[-_. <@]?[a-z0-9]{0,3}`).Filter(Mentionable).Draw(t, "name")
		text := "ask @" + strings.ToUpper(name) + rapid.SampledFrom([]string{"", ".", "...", ", now", "?", ":", ")"}).Draw(t, "after")
		if got := Mentions(text, []string{name}); !slices.Equal(got, []string{name}) || !(team.Agent{Name: name}).GitIdentity().Valid() {
			t.Fatalf("%q mentions %q", text, got)
		}
	})
}

func BenchmarkMentions(b *testing.B) {
	for _, unit := range []string{"ask @Dev now\n", "@", "@a-", "` ``", "```\n"} {
		text := strings.Repeat(unit, run.MaxPromptBytes/len(unit))
		b.Run(strings.TrimSpace(unit), func(b *testing.B) {
			for b.Loop() {
				Mentions(text, agents)
			}
		})
	}
}
