package shim

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// BenchmarkObserver runs each job with and without the observer, in alternating order, and reports the medians. CPU
// time is that of the whole sandbox: the job's processes and the init, which holds the observer.
func BenchmarkObserver(b *testing.B) {
	for _, job := range []struct{ name, script string }{
		{"build", `go build -o gofmt cmd/gofmt`},
		{"copy", `cp -r "$(go env GOROOT)/src/" copy`},
	} {
		b.Run(job.name, func(b *testing.B) {
			var cpu, wall [2][]float64
			for round := 0; b.Loop(); round++ {
				for _, side := range []int{round % 2, 1 - round%2} {
					used, elapsed := measure(b, job.script, side == 1)
					cpu[side], wall[side] = append(cpu[side], used), append(wall[side], elapsed)
				}
			}
			b.ReportMetric(0, "ns/op")
			for unit, sides := range map[string][2][]float64{"cpu": cpu, "wall": wall} {
				b.Log(unit, "seconds, plain and observed:", sides)
				b.ReportMetric(median(sides[0]), "plain-"+unit+"-s")
				b.ReportMetric(median(sides[1]), "observed-"+unit+"-s")
			}
		})
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// measure starts from an empty home, and so from an empty build cache.
func measure(b *testing.B, script string, observed bool) (cpu, wall float64) {
	check := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	data, program := b.TempDir(), testenv.Program(b, "dispatch-shim")
	box, err := sandbox.Open(b.Context(), sandbox.Config{DataDir: data, Shim: program})
	check(err)
	command, err := box.Wrap(sandbox.Policy{Dir: data + "/home", Home: data + "/home", Temp: data + "/tmp"},
		[]string{"sh", "-ec", script + `; cat /proc/$$/stat /proc/1/stat >times`})
	check(err)
	check(exec.Command("sync").Run())
	start := time.Now()
	check(errors.Join(Start(b.Context(), program, data+"/run", Spec{Command: command, Unobserved: !observed}), awaitEnd(b.Context(), data+"/run")))
	wall = time.Since(start).Round(time.Millisecond).Seconds()
	times, err := os.ReadFile(data + "/home/times")
	check(errors.Join(err, os.RemoveAll(data)))
	ticks := 0
	for line := range strings.Lines(string(times)) {
		var user, system, childUser, childSystem int
		_, err := fmt.Sscan(strings.Join(strings.Fields(line)[13:], " "), &user, &system, &childUser, &childSystem)
		check(err)
		ticks += user + system + childUser + childSystem
	}
	return float64(ticks) / 100, wall
}
