package catalog_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
)

func load(t rapid.TB, text string) *catalog.Catalog {
	t.Helper()
	table, err := catalog.Load("prices.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func used(input, output, read, write, hour int64) catalog.Tokens {
	return catalog.Tokens{Tokens: run.Tokens{Input: input, Output: output, CacheRead: read, CacheWrite: write}, CacheWriteHour: hour}
}

const sample = `# Ours
models:
  openai/llama3: {input: 0, output: 0}
  claude-opus-5:
    input: 1
    output: 2

  openai/claude-opus-5: {input: 7, output: 7}
`

func TestCost(t *testing.T) {
	table := load(t, sample)
	for _, c := range []struct {
		model     run.Model
		tokens    catalog.Tokens
		micros    int64
		estimated bool
	}{
		{"anthropic/claude-sonnet-4-6", used(1000, 100, 10000, 300, 100), 3000 + 1500 + 3000 + 750 + 600, false},
		{"anthropic/Claude-Haiku-4-5-20251001", used(1000, 0, 0, 0, 0), 1000, false},
		{"anthropic/claude-sonnet-4-6[1m]", used(1, 0, 0, 0, 0), 3, false},
		{"openai/gpt-5-2025-08-07", used(0, 1, 0, 0, 0), 10, false},
		{"openai/gpt-5-grand", used(0, 1, 0, 0, 0), 50, true},
		{"anthropic/claude-sonnet-5-5", used(0, 0, 1_000_000, 0, 0), 100_000, false},
		{"anthropic/claude-sonnet-4-9", used(0, 1, 0, 0, 0), 50, true},
		{"openai/unheard-of", used(5_000_000, 0, 0, 0, 0), 50_000_000, true},
		{"gemini/gemini-2.5-pro", used(200_000, 0, 0, 0, 0), 250_000, false},
		{"gemini/gemini-2.5-pro", used(200_000, 10, 4, 0, 0), 500_000 + 150 + 1, false},
		{"openai/llama3:latest", used(1000, 1000, 1000, 0, 0), 0, false},
		{"anthropic/claude-opus-5-20260724", used(10, 10, 0, 0, 0), 30, false},
		{"anthropic/claude-opus-5", used(10, 10, 10, 0, 0), 40, true},
		{"gemini/llama3", used(1, 0, 0, 0, 0), 10, true},
		{"openai/claude-opus-5", used(1, 1, 0, 0, 0), 14, false},
	} {
		got := table.Cost(c.model, c.tokens)
		if want := (run.Usage{Tokens: c.tokens.Tokens, CostMicros: c.micros, Estimated: c.estimated}); got != want {
			t.Errorf("%s: got %+v, want %+v", c.model, got, want)
		}
	}
}

func TestFallbackCanBeReplaced(t *testing.T) {
	got := load(t, "fallback: {input: 1, output: 2}").Cost("openai/new", used(1, 1, 0, 0, 0))
	if got.CostMicros != 3 || !got.Estimated {
		t.Errorf("got %+v", got)
	}
}

func TestAThousandTenthsOfACentMakeADollar(t *testing.T) {
	table := load(t, "")
	var total run.Usage
	for range 1000 {
		total = total.Add(table.Cost("anthropic/claude-haiku-4-5", used(500, 100, 0, 0, 0)))
	}
	if total.CostMicros != 1_000_000 {
		t.Errorf("got %d micro-dollars", total.CostMicros)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	for _, text := range []string{"\uFEFF" + sample, crlf, "\uFEFF" + crlf, strings.ToUpper(sample), "---\n" + sample + "\n\n"} {
		if got := load(t, text).Cost("anthropic/claude-opus-5", used(1, 1, 0, 0, 0)); got.CostMicros != 3 {
			t.Errorf("%q: got %+v", text, got)
		}
	}
	for _, empty := range []string{"\uFEFF", "# nothing yet\n", "models:\n", "---\n"} {
		if load(t, empty).Cost("openai/gpt-5", used(1, 1, 0, 0, 0)).Estimated {
			t.Errorf("%q lost the built-in prices", empty)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"model:\n  a: {input: 1, output: 1}":                       `prices.yaml:1: unknown key "model"`,
		"models:\n  a:\n    input: 1\n    outgoing: 1":             `prices.yaml:4: unknown key "outgoing"`,
		"models:\n  a:\n    input: 1":                              `prices.yaml:2: "a" has no output price`,
		"models:\n  a: {input: -1, output: 1}":                     `prices.yaml:2: "-1" is no price`,
		"models:\n  a: {input: NaN, output: 1}":                    `prices.yaml:2: "NaN" is no price`,
		"models:\n  a: {input: 0.000003, output: 1}":               `per million tokens`,
		"models:\n  a:\n    input: 1,5":                            `prices.yaml:3: "1,5" is no price`,
		"models:\n  a:\n    input:\n    output: 1":                 `prices.yaml:3: "" is no price`,
		"models:\n  a: {input: 1, output: 1}\n  A: {}":             `prices.yaml:3: "A" is already on line 2`,
		"models:\n  llama*: {input: 0, output: 0}":                 `prices.yaml:2: "llama*" is no model name`,
		"models:\n  a: {context: lots}":                            `prices.yaml:2: "lots" is no number`,
		"models:\n  a: {images: perhaps}":                          `neither true nor false`,
		"models:\n  a: {efforts: [huge]}":                          `unknown effort "huge"`,
		"models:\n  - a":                                           `prices.yaml:2: expected`,
		"fallback: {long: {input: 1, output: 1}}":                  `long has no above`,
		"fallback: &a {input: 1, output: 1, long: *a}":             `unknown key "long"`,
		"models:\n---\nmodels:\n  a: {input: 1, output: 1}":        `prices.yaml:3: a second YAML document`,
		"models:\n\ta: 1":                                          `prices.yaml:2: not valid YAML`,
		"# " + strings.Repeat("long ", 1<<18) + "\nmodels: {a: 1}": `over 1 MiB`,
	} {
		_, err := catalog.Load("prices.yaml", []byte(text))
		if _, invalid := errors.AsType[*run.InvalidError](err); !invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}

func TestCostIsExactToHalfAMicroDollar(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cents, tokens := rapid.Int64Range(0, 1_000_000).Draw(t, "cents"), rapid.Int64Range(0, 1e9).Draw(t, "tokens")
		table := load(t, fmt.Sprintf("fallback: {input: %d.%02d, output: 0}", cents/100, cents%100))
		if got, want := table.Cost("openai/m", used(tokens, 0, 0, 0, 0)).CostMicros, (cents*tokens+50)/100; got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func TestMoreTokensNeverCostLessOrOverflow(t *testing.T) {
	table := load(t, "fallback: {input: 10000, output: 10000}")
	rapid.Check(t, func(t *rapid.T) {
		model := rapid.SampledFrom([]run.Model{"openai/m", "anthropic/claude-haiku-5-5", "openai/gpt-5.5"}).Draw(t, "model")
		n := rapid.SliceOfN(rapid.Int64Range(math.MinInt64, math.MaxInt64-1), 5, 5).Draw(t, "counts")
		before := table.Cost(model, used(n[0], n[1], n[2], n[3], n[4])).CostMicros
		n[rapid.IntRange(0, 4).Draw(t, "grows")]++
		after := table.Cost(model, used(n[0], n[1], n[2], n[3], n[4])).CostMicros
		if before < 0 || after < before || after > math.MaxInt64/100_000 {
			t.Fatalf("%d became %d", before, after)
		}
	})
}

func TestAModelIsFoundUnderOtherNames(t *testing.T) {
	known := load(t, "")
	for model, wantInput := range map[run.Model]float64{
		"openai/anthropic/claude-sonnet-5.6":                      2,
		"openai/google/gemini-3.8-flash":                          0.75,
		"openai/gpt-5.5-pro":                                      30,
		"azure/gpt-6-sol":                                         2,
		"bedrock/us.anthropic.claude-sonnet-5-5":                  2.2,
		"bedrock/global.anthropic.claude-sonnet-5-6":              2,
		"bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0": 1,
		"vertex/claude-haiku-4-5@20251001":                        1,
	} {
		if entry := known.Lookup(model); entry.Price == nil || entry.Price.Input != wantInput || entry.Context < 200_000 || entry.Efforts == nil {
			t.Errorf("%s: got %+v at %+v", model, entry, entry.Price)
		}
	}
}

func TestShortNamesAndDefaultsAreCurrentModels(t *testing.T) {
	known := load(t, "")
	models := []run.Model{catalog.Default(run.Anthropic), catalog.Default(run.OpenAI), catalog.Default(run.Gemini)}
	for _, name := range []string{"sonnet", "Opus", "haiku", "fable", "gpt", "gemini", "flash"} {
		model, found := catalog.Expand(name)
		if !found || !run.IsShortName(name) {
			t.Errorf("%s is no short name", name)
		}
		models = append(models, model)
	}
	for _, model := range models {
		// This fails when a new list announces a model's retirement, which is the time to choose another.
		if entry := known.Lookup(model); entry.Price == nil || entry.Context == 0 || entry.Retires != "" {
			t.Errorf("%s: got %+v", model, entry)
		}
	}
}

func TestTheUsersFileSetsLimitsAndFeatures(t *testing.T) {
	known := load(t, "models:\n  gpt-5.5: {Context: 5000, images: No, efforts: [High, low]}\n  claude-opus-5: {input: 1, output: 1}")
	gpt := known.Lookup("openai/gpt-5.5")
	if gpt.Context != 5000 || !gpt.Blind() || gpt.Price.Input != 5 || gpt.Effort("openai/gpt-5.5", run.EffortMedium) != run.EffortLow {
		t.Errorf("got %+v", gpt)
	}
	if opus := known.Lookup("anthropic/claude-opus-5"); opus.Context != 1_000_000 || opus.Price.CacheRead != nil {
		t.Errorf("got %+v", opus)
	}
}
