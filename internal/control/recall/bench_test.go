package recall

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// BenchmarkPrompt reports median times for the whole prompt and for its searches. The sizes take turns, so that
// both see the same load.
func BenchmarkPrompt(b *testing.B) {
	const fact = "The staging database listens on port 6543, behind pgbouncer."
	const question = "Before I fix the test and run the build: which port does pgbouncer use for the staging database of module7?"
	postgres := testenv.Postgres(b)
	for _, database := range databases {
		b.Run(database, func(b *testing.B) {
			var spaces [2]fixture
			for i, size := range []int64{10_000, 100_000} {
				f := open(b, database, postgres)
				f.remember(fact)
				f.say(fact)
				f.fill(size - 1)
				if database == "postgres" {
					must(f.raw.Exec("ANALYZE")) // as autovacuum would have
				}
				spaces[i] = f
			}
			var whole, search [2][]time.Duration
			for b.Loop() {
				for i, f := range spaces {
					start := time.Now()
					history := must(f.DB.Conversation(b.Context(), f.space, 0, math.MaxInt64, prompt.WindowMessages))
					floor, read := prompt.Fit(history)[0].Seq, time.Now()
					older := must(f.Messages(b.Context(), f.space, floor, question, 5))
					memories := must(f.Memories(b.Context(), f.workspace, question, 5))
					search[i] = append(search[i], time.Since(read))
					built := prompt.Build(prompt.Input{Memories: memories, Recalled: older, History: history, Task: &run.Message{Text: question}})
					whole[i] = append(whole[i], time.Since(start))
					if strings.Count(built.Opening, fact) != 2 {
						b.Fatalf("the fact is not in the prompt as both a memory and a message: %v, %v", older, memories)
					}
				}
			}
			report(b, "prompt", whole)
			report(b, "search", search)
		})
	}
}

func report(b *testing.B, name string, times [2][]time.Duration) {
	median := func(d []time.Duration) float64 { return slices.Sorted(slices.Values(d))[len(d)/2].Seconds() * 1000 }
	small, large := median(times[0]), median(times[1])
	b.ReportMetric(small, name+"-10k-ms")
	b.ReportMetric(large, name+"-100k-ms")
	b.ReportMetric(large/small, name+"-ratio")
}
