package run

import "slices"

// Phase is how far a run has come. It is finer than the public Status, and is not part of the API.
//
//	queued ⇄ placed → provisioned → running → exited → closed
//
// A run can skip phases: one that is stopped in the queue is closed at once, and one whose agent cannot be launched
// goes from provisioned to exited. The only step back is from placed to queued. A stop, a pause, a cut-off and the
// loss of the host are not phases, because they can come in any open phase; Run.Permission takes them into account.
type Phase string

// The phases, in order.
const (
	// PhaseQueued means that the run is accepted, and waits for its turn in its space, for a retry time, or for room on a host.
	PhaseQueued Phase = "queued"
	// PhasePlaced means that a host has been chosen, and holds a slot for the run.
	PhasePlaced Phase = "placed"
	// PhaseProvisioned means that the space's worktrees are ready on that host.
	PhaseProvisioned Phase = "provisioned"
	// PhaseRunning means that the agent's process has started.
	PhaseRunning Phase = "running"
	// PhaseExited means that the agent is gone, or will never start. The run's work is saved in this phase.
	PhaseExited Phase = "exited"
	// PhaseClosed means that the run has its verdict and its done event.
	PhaseClosed Phase = "closed"
)

var phaseOrder = []Phase{PhaseQueued, PhasePlaced, PhaseProvisioned, PhaseRunning, PhaseExited, PhaseClosed}

// Before reports whether p comes earlier in a run's life than other.
func (p Phase) Before(other Phase) bool {
	return slices.Index(phaseOrder, p) < slices.Index(phaseOrder, other)
}

// advance moves the run to a later phase, and never back. Reports can arrive out of order: a host that has been
// given up may still record that its agent started, after another host has recorded the run as exited.
func (r *Run) advance(to Phase) {
	if r.Phase.Before(to) {
		r.Phase = to
	}
}

// InferPhase gives a phase to a run that was stored without one. The store calls it on every run that it reads.
//
// A server of data format 1 does not know the field, and drops it whenever it rewrites a run. So even while such
// servers share a database with newer ones, a stored phase is either current or missing.
func (r *Run) InferPhase() {
	if r.Phase == "" {
		r.Phase = r.impliedPhase()
	}
}

// impliedPhase works the phase out from the fields that format 1 has.
func (r Run) impliedPhase() Phase {
	switch {
	case r.Closed():
		return PhaseClosed
	case r.Ending != nil:
		return PhaseExited
	case r.Status == Running:
		return PhaseRunning
	case r.Host != "":
		return PhaseProvisioned
	case r.Placed != "":
		return PhasePlaced
	default:
		return PhaseQueued
	}
}

// WasProvisioned reports whether the run ever got its space's worktrees. A run can exit, or close, without them.
func (r Run) WasProvisioned() bool { return r.Host != "" }

// WorkSaved reports whether the final save of the run's work has been recorded, even as a failure. Interim saves do not count.
func (r Run) WorkSaved() bool { return r.SavedAs == r.ID }
