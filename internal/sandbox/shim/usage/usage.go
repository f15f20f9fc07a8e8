// Package usage lets the shims of one host keep their runs within the host's total, even while the server is down.
//
// Each shim writes what its run uses to its own file in a shared folder, and keeps that file locked. A file that is not
// locked belongs to a shim that has ended.
package usage

import "github.com/dispatch/dispatch/internal/core/run"

// Amount is a quantity of memory, in bytes, and a number of processes.
type Amount struct {
	Memory    int64 `json:"memory"`
	Processes int64 `json:"processes"`
}

// Host holds the folder of usage files that a host's shims share, and the limit on all their runs together.
type Host struct {
	Dir   string `json:"dir"`
	Total Amount `json:"total"`
}

// Excess says that the host's runs are over their total, and that the run which receives it must use less.
type Excess struct {
	Resource run.Resource `json:"resource"`
	Total    int64        `json:"total"`
	// Allowed is what the other runs leave of the total.
	Allowed int64 `json:"allowed"`
}

func (a Amount) of(resource run.Resource) int64 {
	if resource == run.ResourceMemory {
		return a.Memory
	}
	return a.Processes
}

// Sum returns what the host's runs use together.
func Sum(dir string) (sum Amount) {
	for _, amount := range readAll(dir, "") {
		sum.Memory += amount.Memory
		sum.Processes += amount.Processes
	}
	return sum
}

// excessOf returns an Excess only if own is the largest of the runs, so that just one run has to give way.
func excessOf(own Amount, others []Amount, total Amount) (Excess, bool) {
	for _, resource := range []run.Resource{run.ResourceProcesses, run.ResourceMemory} {
		allowed := total.of(resource)
		largest := true
		for _, other := range others {
			allowed -= other.of(resource)
			largest = largest && own.of(resource) >= other.of(resource)
		}
		if total.of(resource) > 0 && largest && own.of(resource) > allowed {
			return Excess{Resource: resource, Total: total.of(resource), Allowed: max(allowed, 0)}, true
		}
	}
	return Excess{}, false
}
