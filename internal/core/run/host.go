package run

import "time"

// Host is one dispatchd process and its data folder. Several hosts can share a PostgreSQL database.
type Host struct {
	Name string `json:"name"`
	// Capacity is how many runs the host takes at once. Subagents do not count.
	Capacity int `json:"capacity"`
	// Draining keeps new spaces off the host. The spaces that it has move to another host at their next run.
	Draining bool `json:"draining,omitempty"`
	// Lost is set by another host, once this one has been silent for the grace period. The host clears it when it comes back.
	Lost bool `json:"lost,omitempty"`
	// Shortage names the resource, such as memory, that the host has too little of to start a run. It is usually empty.
	Shortage string `json:"shortage,omitempty"`
	// Heartbeats counts the host's heartbeats, and SeenAt is the time of the last one.
	// If there is no further one by DueAt, the host counts as away.
	Heartbeats int64     `json:"beats"`
	SeenAt     time.Time `json:"seenAt"`
	DueAt      time.Time `json:"dueAt"`
	// Proof is a text that the host encrypted with its secret. A host that joins decrypts it, to check that both have the same secret.
	Proof string `json:"proof,omitempty"`
	// Cluster is the id of the host's Temporal namespace. All hosts must use the same one.
	Cluster string `json:"cluster,omitempty"`
	// Runs is how many runs the host has now. The store counts them when it reads the host.
	Runs int `json:"runs"`
}

// Up reports whether the host's heartbeats are on time.
func (h Host) Up(now time.Time) bool { return !h.Lost && now.Before(h.DueAt) }

// State describes the host in one word, for `dispatch hosts` and the console.
func (h Host) State(now time.Time) string {
	switch {
	case h.Lost:
		return "lost"
	case !h.Up(now):
		return "away"
	case h.Draining && h.Runs == 0:
		return "drained"
	case h.Draining:
		return "draining"
	case h.Shortage != "":
		return "short"
	}
	return "up"
}

// AskHost is the remedy in an error about something that only another host can do.
const AskHost = "run the command on that host, or with DISPATCH_URL and DISPATCH_TOKEN set to its server"
