//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	temporal "go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/core/run"
)

// inputSize is how large each input of the wide row is.
type inputSize struct {
	name                       string
	files, commits, largeFiles int
	// steps is the length of the run that the commands are about, and changed is how many files it adds.
	steps, changed int
	pastRuns       int
}

var inputSizes = []inputSize{
	{name: "small", files: 10, commits: 1, steps: 4, changed: 1, pastRuns: 10},
	{name: "large", files: 10_000, commits: 5000, largeFiles: 2, steps: 300, changed: 500, pastRuns: 10_000},
}

// scene is an installation with a past, and one finished run for the operations to be about.
type scene struct {
	*server
	size    inputSize
	repo    string
	run     run.Log
	cluster temporal.Client
}

func newScene(l *lab, size inputSize, settings ...string) *scene {
	script := editingScript(size.steps)
	script.Scenes[0].Steps[1].Shell = fmt.Sprintf("mkdir added; for i in $(seq %d); do seq $i $((i+99)) > added/$i; done", size.changed)
	// The provider's variables are for the runs that a Temporal client starts, which bring no key.
	s := &scene{server: l.install(l.bin, l.dir, forgetful(script), settings...), size: size, repo: must(os.MkdirTemp(l.dir, "repo"))}
	s.env = append(s.env, "ANTHROPIC_API_KEY="+modelKey, "ANTHROPIC_BASE_URL="+s.modelURL)
	l.git(l.dir, "clone", "--quiet", l.wideRepo(size), s.repo)

	s.start()
	past := s.await(s.submitAs(modelKey, s.shortTask()))
	s.stop()
	s.copyRun(past.ID, size.pastRuns)
	s.start()
	s.run = s.await(s.submit(s.repo))
	// The user has gone on meanwhile, so that a sync and a landing have something to do.
	l.git(s.repo, "commit", "--quiet", "--allow-empty", "--message", "Mine")
	s.cluster = s.temporal()
	s.settle()
	return s
}

// shortTask asks for a run in a new space, whose agent answers at once.
func (s *scene) shortTask() run.Request {
	return run.Request{Repos: []run.Source{{Location: s.repo, Ref: "HEAD"}}, Prompt: forkTask}
}

// wideRepo returns a repo of generated files, with large files of 20 MB that do not compress, and a history of one-line commits.
func (l *lab) wideRepo(size inputSize) string {
	return l.fixture("wide-"+size.name, func(dir string) {
		l.git(dir, "clone", "--quiet", "--no-checkout", l.generatedRepo(size.files), ".")
		var stream bytes.Buffer
		commit := func(path string, content []byte) {
			isFirst := stream.Len() == 0
			stream.WriteString("commit refs/heads/main\ncommitter Bench <bench@example.com> 1700000000 +0000\ndata 6\nChange\n")
			if isFirst {
				stream.WriteString("from refs/heads/main^0\n")
			}
			fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", path, len(content), content)
		}
		for i := range size.commits {
			commit(fmt.Sprintf("notes/%d", i%100), fmt.Appendln(nil, i))
		}
		random := rand.NewChaCha8([32]byte{})
		for i := range size.largeFiles {
			content := make([]byte, 20_000_000)
			must(random.Read(content))
			commit(fmt.Sprintf("assets/%d.bin", i), content)
		}
		load := l.command(dir, "git", "fast-import", "--quiet")
		load.Stdin = &stream
		output(load)
	})
}

// time returns the median time of an operation. One that changes something, or takes over half a second, is done only once.
func (s *scene) time(op operation) time.Duration {
	samples := []time.Duration{timed(func() { op.do(s) })}
	for op.repeatable && len(samples) < 3 && samples[0] < time.Second/2 {
		samples = append(samples, timed(func() { op.do(s) }))
	}
	if !op.repeatable {
		s.settle()
	}
	return median(samples)
}

// wide times the everyday operations on a small and a large input, on both databases, and prints a table of them.
// Its results are the operations that the large input slows down by the most milliseconds.
func wide(l *lab) []result {
	database := l.startPostgres()
	times := make([][]time.Duration, len(operations))
	var failures error
	for _, onPostgres := range []bool{false, true} {
		for _, size := range inputSizes {
			var settings []string
			if onPostgres {
				settings = append(settings, database.newDatabase())
			}
			began := time.Now()
			s := newScene(l, size, settings...)
			// An operation that fails shows as 0 and fails the row, but the others are still timed.
			for i, op := range operations {
				var took time.Duration
				if err := attempt(func() { took = s.time(op) }); err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s %s on the %s input: %w", op.through, op.name, size.name, err))
				}
				times[i] = append(times[i], took)
			}
			s.stop()
			log.Printf("wide: the %s input took %s", size.name, time.Since(began).Round(time.Second))
		}
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "THROUGH\tOPERATION, IN MS\tSQLITE SMALL\tLARGE\tPOSTGRESQL SMALL\tLARGE")
	order := make([]int, len(operations))
	for i, op := range operations {
		order[i] = i
		fmt.Fprintf(table, "%s\t%s", op.through, op.name)
		for _, took := range times[i] {
			fmt.Fprintf(table, "\t%.0f", millis(took))
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table)
	check(errors.Join(table.Flush(), failures))

	growth := func(i int) time.Duration { return times[i][1] - times[i][0] }
	slices.SortFunc(order, func(a, b int) int { return int(growth(b) - growth(a)) })
	var results []result
	for _, i := range order[:3] {
		measure := fmt.Sprintf("%s %s, large against small, on SQLite", operations[i].through, operations[i].name)
		results = append(results, withoutTarget(measure, times[i][1:2], times[i][:1]))
	}
	return results
}
