// Package usage lets the shims of one host keep their runs within the host's total, also while the server is away.
//
// Each posts what its run uses in a file of a shared folder, which it keeps locked. A file that is not locked is that
// of a shim that has ended.
package usage

import "github.com/dispatch/dispatch/internal/core/run"

// Amount is a use of memory, in bytes, and of processes.
type Amount struct {
	Memory    int64 `json:"memory"`
	Processes int64 `json:"processes"`
}

// Host is what the shims of a host share.
type Host struct {
	Dir   string `json:"dir"`
	Total Amount `json:"total"`
}

// Excess says that the host's runs are over their total, and that the run which is told must make room.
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

// excessOf returns an excess only to the run that uses the most, so that one run alone pays for it.
func excessOf(own Amount, others []Amount, total Amount) (Excess, bool) {
	for _, resource := range []run.Resource{run.ResourceProcesses, run.ResourceMemory} {
		allowed, largest := total.of(resource), true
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
