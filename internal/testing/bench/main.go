//go:build linux

// Command bench measures the built programs, with the sandbox and durability turned on. Most measurements alternate
// with a baseline, so that the two see the same load on the machine and can be compared. `make bench` runs it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// row is a group of measurements that share their set-up. The command line selects rows by name.
type row struct {
	name    string
	measure func(*lab) []result
}

var rows = []row{
	{"api", apiToProcess},
	{"burst", burst},
	{"events", events},
	{"token", tokenDelay},
	{"live", liveRuns},
	{"history", history},
	{"ext4", func(l *lab) []result { return start(l, "ext4", 1.1) }},
	{"xfs", func(l *lab) []result { return start(l, "xfs", 0.7) }},
	{"btrfs", func(l *lab) []result { return start(l, "btrfs", 0.15) }},
	{"warm", warmStarts},
	{"first", firstRun},
	{"ten", tenAtOnce},
	{"kept", diskKept},
	{"large", large},
	{"services", withServices},
	{"steps", longRun},
	{"checkpoint", checkpointCPU},
	{"fork", forkStart},
	{"label", labelToAgent},
	{"pulls", idlePullRequests},
	{"storage", stepStorage},
	{"idle", idleMemory},
	{"stepcpu", stepCPU},
	{"capacity", capacity},
	{"fleet", fleetThroughput},
	{"wide", wide},
	{"land", landAndSync},
}

func main() {
	log.SetFlags(0)
	bin := flag.String("bin", "bin", "the `folder` of the built programs")
	dir := flag.String("dir", "/var/tmp", "a `folder` on a real disk, with 15 GB free")
	user := flag.String("user", "", "when started as root, measure as the user of this `name`")
	flag.Parse()
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	for _, name := range flag.Args() {
		if !slices.Contains(names, name) {
			log.Fatalf("there is no row %q: choose among %s", name, strings.Join(names, ", "))
		}
	}
	chosen := slices.DeleteFunc(rows, func(r row) bool { return flag.NArg() > 0 && !slices.Contains(flag.Args(), r.name) })
	measure := func() { measureAll(must(filepath.Abs(*bin)), *dir, chosen) }
	if *user != "" {
		measure = func() { measureAs(*user, *bin, *dir, flag.Args()) }
	}
	if err := attempt(measure); err != nil {
		log.Fatal(err)
	}
}

// measureAll measures the rows and prints the table. If a row fails, it goes on with the others and fails at the end.
// A result that misses its target is shown as such, but is not a failure.
func measureAll(bin, dir string, chosen []row) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	shared := must(filepath.Abs(must(os.MkdirTemp(dir, "dispatch-bench-"))))
	defer remove(shared)
	log.Printf("%d cores, load average %s", runtime.NumCPU(), strings.Fields(string(must(os.ReadFile("/proc/loadavg"))))[0])

	var results []result
	var failed []string
	for _, r := range chosen {
		began := time.Now()
		err := attempt(func() {
			l := newLab(ctx, bin, shared, r.name)
			defer l.close()
			results = append(results, r.measure(l)...)
		})
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			failed = append(failed, r.name)
			log.Printf("%s: %v", r.name, err)
		}
		log.Printf("%s took %s", r.name, time.Since(began).Round(time.Second))
	}
	printTable(os.Stdout, results)
	check(ctx.Err())
	if len(failed) > 0 {
		check(fmt.Errorf("these rows failed: %s", strings.Join(failed, ", ")))
	}
}

// failure is the value with which check panics. Ending a row by a panic keeps error handling out of the measurements.
type failure struct{ error }

// check ends the current row if err is not nil.
func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// attempt calls work. If a check fails inside it, attempt returns that error.
func attempt(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}
