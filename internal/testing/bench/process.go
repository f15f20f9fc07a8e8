//go:build linux

package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// process is a pid, as the name of its folder in /proc. A process that has ended reads as having no children and using nothing.
type process string

func (p process) read(name string) string {
	data, _ := os.ReadFile(filepath.Join("/proc", string(p), name))
	return string(data)
}

// perThread returns the content of the named file in /proc for each thread of the process.
func (p process) perThread(name string) (contents []string) {
	threads, _ := os.ReadDir(filepath.Join("/proc", string(p), "task"))
	for _, thread := range threads {
		contents = append(contents, p.read(filepath.Join("task", thread.Name(), name)))
	}
	return contents
}

// family returns p and all its descendants.
func (p process) family() []process {
	family := []process{p}
	for child := range strings.FieldsSeq(strings.Join(p.perThread("children"), " ")) {
		family = append(family, process(child).family()...)
	}
	return family
}

// usage maps a program's name to how much of some resource its processes use.
type usage map[string]float64

func usageOf(processes []process, amount func(process) float64) usage {
	u := usage{}
	for _, p := range processes {
		u[strings.TrimSpace(p.read("comm"))] += amount(p)
	}
	return u
}

func (u usage) String() string {
	var parts []string
	for _, program := range slices.Sorted(maps.Keys(u)) {
		parts = append(parts, fmt.Sprintf("%s %.1f", program, u[program]))
	}
	return strings.Join(parts, ", ")
}

func (u usage) total() (sum float64) {
	for _, amount := range u {
		sum += amount
	}
	return sum
}

// megabytes returns the proportional set size (PSS), which divides each shared page among the processes that share it.
func (p process) megabytes() float64 { return p.rollupBytes("Pss") / 1e6 }

// rollupBytes returns one of the sums over the process's memory mappings.
func (p process) rollupBytes(name string) float64 {
	_, rest, _ := strings.Cut(p.read("smaps_rollup"), "\n"+name+":")
	return firstNumber(rest) * 1024
}

// cpuSeconds returns the CPU time used so far. It reads schedstat, which counts nanoseconds.
// The clock ticks in /proc/PID/stat are too coarse for a process that is nearly idle.
func (p process) cpuSeconds() (seconds float64) {
	for _, stat := range p.perThread("schedstat") {
		seconds += firstNumber(stat) / float64(time.Second)
	}
	return seconds
}

func firstNumber(text string) float64 {
	for field := range strings.FieldsSeq(text) {
		return must(strconv.ParseFloat(field, 64))
	}
	return 0
}
