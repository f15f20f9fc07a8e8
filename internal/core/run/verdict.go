package run

// Status is where a run is in its life.
type Status string

// The statuses.
const (
	Pending   Status = "pending"
	Running   Status = "running"
	Completed Status = "completed"
	Errored   Status = "error"
)

// Liveness refines Status.
type Liveness string

// The liveness values.
const (
	Alive      Liveness = "alive"
	Productive Liveness = "productive"
	Blocked    Liveness = "blocked"
	Looping    Liveness = "looping"
	Stalled    Liveness = "stalled"
	Finished   Liveness = "completed"
	Empty      Liveness = "empty"
	Dead       Liveness = "dead"
	Failed     Liveness = "failed"
)

// Family groups failures by what an operator should do about them.
type Family string

// The error families.
const (
	SilentRun             Family = "silentRun"
	ProcessLost           Family = "processLost"
	TransientUpstream     Family = "transientUpstream"
	SandboxInfrastructure Family = "sandboxInfrastructure"
	BudgetExceeded        Family = "budgetExceeded"
	Unknown               Family = "unknown"
)

// Verdict is the classification of a run.
type Verdict struct {
	Status      Status   `json:"status"`
	Liveness    Liveness `json:"liveness"`
	ErrorFamily Family   `json:"errorFamily,omitempty"`
	// Delivered is true only when the run ended cleanly with what its mode asks for.
	Delivered bool `json:"delivered"`
}

// Closed reports whether the run has ended.
func (v Verdict) Closed() bool { return v.Status == Completed || v.Status == Errored }
