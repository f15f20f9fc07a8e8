//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"
	"time"
)

// result is one line of the table.
type result struct{ measure, ours, baseline, ratio, target, verdict string }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// compare makes the result of a measurement whose target is that its median is at most limit times the baseline's.
func compare(measure string, ours, baseline []time.Duration, limit float64) result {
	ratio := median(ours).Seconds() / median(baseline).Seconds()
	return result{
		measure:  measure,
		ours:     spread(ours),
		baseline: spread(baseline),
		ratio:    fmt.Sprintf("%.2f", ratio),
		target:   fmt.Sprintf("at most %g", limit),
		verdict:  verdict(ratio <= limit),
	}
}

func printTable(w io.Writer, results []result) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, r := range append([]result{{"MEASURE", "MEDIAN (RANGE)", "BASELINE", "RATIO", "TARGET", ""}}, results...) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.measure, r.ours, r.baseline, r.ratio, r.target, r.verdict)
	}
	check(table.Flush())
}

// spread formats the median and the range of samples.
func spread(samples []time.Duration) string {
	return fmt.Sprintf("%.0f ms (%.0f–%.0f)", millis(median(samples)), millis(slices.Min(samples)), millis(slices.Max(samples)))
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func percentile[T cmp.Ordered](samples []T, percent int) T {
	return slices.Sorted(slices.Values(samples))[len(samples)*percent/100]
}

func median[T cmp.Ordered](samples []T) T { return percentile(samples, 50) }

// interleave takes one sample of each measure in every round, so that a change in the machine's load affects them equally.
// It returns the samples of each measure, in the order of the arguments.
func interleave[T any](rounds int, measures ...func() T) [][]T {
	samples := make([][]T, len(measures))
	for range rounds {
		for i, measure := range measures {
			samples[i] = append(samples[i], measure())
		}
	}
	return samples
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// together does work n times at once, and returns how long the last took to end.
func together(n int, work func()) time.Duration {
	failures := make([]error, n)
	elapsed := timed(func() {
		var workers sync.WaitGroup
		for i := range n {
			workers.Go(func() { failures[i] = attempt(work) })
		}
		workers.Wait()
	})
	check(errors.Join(failures...))
	return elapsed
}
