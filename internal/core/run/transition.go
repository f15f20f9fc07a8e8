package run

import (
	"cmp"
	"time"
)

// This file has the transitions of a run: first those that change its phase, in order, and then the interruptions.
// The last transition, Conclude, is in conclude.go. They only change the value. The packages below internal/control
// apply them to a locked run that is still open, and store the result.

// Accept makes a new run a queued one.
func (r *Run) Accept(now time.Time) {
	r.Phase = PhaseQueued
	r.Verdict = Verdict{Status: Pending, Liveness: Alive}
	r.CreatedAt = now.UTC()
}

// Place gives a queued run a slot on a host.
func (r *Run) Place(host string) {
	r.Placed = host
	r.WaitingFor = ""
	r.advance(PhasePlaced)
}

// Requeue gives up the run's slot on a host, if it has one, and notes what the run now waits for.
func (r *Run) Requeue(waitingFor string) {
	r.Placed = ""
	r.WaitingFor = waitingFor
	if r.Phase == PhasePlaced {
		r.Phase = PhaseQueued
	}
}

// Provisioning is what a host has prepared for a run. Most fields are copied to the field of Run with the same name.
type Provisioning struct {
	Host            string
	Sandbox         string
	WorktreeBackend string
	LogPath         string
	Remotes         []Remote
	Situation       string
	Limits          ResourceLimits
	Notices         []string
	Services        []Service
	HasRepoSkills   bool
	RepoCheck       string
	// Silence and BudgetCents come from the repos' files, and change the run's terms if they are set.
	Silence     Duration
	BudgetCents int64
}

// Provision records that the worktrees of the run's space are ready on a host.
func (r *Run) Provision(p Provisioning) {
	r.Host = p.Host
	r.Sandbox = p.Sandbox
	r.WorktreeBackend = p.WorktreeBackend
	r.LogPath = p.LogPath
	r.Remotes = p.Remotes
	r.Situation = p.Situation
	r.Limits = p.Limits
	r.Notices = p.Notices
	r.Services = p.Services
	r.HasRepoSkills = p.HasRepoSkills
	r.RepoCheck = p.RepoCheck
	r.Terms.Silence = cmp.Or(p.Silence, r.Terms.Silence)
	if p.BudgetCents > 0 {
		r.Terms.Ceiling = Ceiling{BudgetID: r.OwnBudgetID(), AllowanceMicros: p.BudgetCents * MicrosPerCent}
	}
	r.advance(PhaseProvisioned)
}

// Start records that the agent's process is running.
func (r *Run) Start(pid int, at time.Time) {
	r.Status = Running
	r.PID = pid
	r.StartedAt = at.UTC()
	r.WaitingFor = ""
	r.advance(PhaseRunning)
}

// Exit records how the agent ended, or why it will never start. A later call replaces the ending: an agent that
// finished well has still failed if its work is lost before it is saved.
func (r *Run) Exit(ending Ending) {
	r.Ending = &ending
	r.advance(PhaseExited)
}

// RequestStop asks for the run to be ended. If several people ask, the first is the one on record.
func (r *Run) RequestStop(by string) {
	r.StoppedBy = cmp.Or(r.StoppedBy, by)
}

// CutOff has the run ended with a failure, such as a spent budget. The first failure is the one on record.
func (r *Run) CutOff(failure *Failure) {
	r.Cutoff = cmp.Or(r.Cutoff, failure)
}

// RequestPause asks for the agent to be held at its next tool call or model call. Paused is set once it is held.
func (r *Run) RequestPause(by string) {
	r.PausedBy = cmp.Or(r.PausedBy, by)
}

// Resume lifts a pause.
func (r *Run) Resume() {
	r.PausedBy = ""
	r.Paused = false
}

// LoseHost records that the other hosts have given up on the run's host. Its agent may still be alive there, but
// from now on it is served nothing.
func (r *Run) LoseHost(host string) {
	r.HostLost = true
	r.Cutoff = Failf(ProcessLost, "The host %s stayed away past the grace period. What was not saved there is lost.", host)
	if !r.WorkSaved() {
		// Whatever the agent achieved went with the host, so an earlier ending does not stand.
		r.Exit(Ending{Failure: r.Cutoff})
	}
	if r.Subagent() {
		// A stop rules out a recovery. The parent is recovered, and can spawn the subagent again.
		r.RequestStop("the loss of its host")
	}
}
