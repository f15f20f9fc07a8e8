package run

import "time"

// Host is one dispatchd, with its data folder.
type Host struct {
	Name string `json:"name"`
	// Capacity is how many runs it takes at once. Subagents do not count.
	Capacity int `json:"capacity"`
	// Draining keeps new spaces away, and has its own move on at their next run.
	Draining bool `json:"draining,omitempty"`
	// Lost is set by another host, once this one has been silent for the grace period. It clears that by coming back.
	Lost bool `json:"lost,omitempty"`
	// Shortage says what it has too little of to start a run, if anything.
	Shortage string `json:"shortage,omitempty"`
	// Heartbeats counts its signs of life. It counts as away from DueAt on.
	Heartbeats int64     `json:"beats"`
	SeenAt     time.Time `json:"seenAt"`
	DueAt      time.Time `json:"dueAt"`
	// Proof is a text sealed with its secret, by which the next host to join checks that it has the same.
	Proof string `json:"proof,omitempty"`
	// Cluster is the id of its Temporal namespace, which must be the same on all.
	Cluster string `json:"cluster,omitempty"`
	// Runs is how many it has now. It is filled in on reading.
	Runs int `json:"runs"`
}

// Up reports whether the host has been heard from when it should have.
func (h Host) Up(now time.Time) bool { return !h.Lost && now.Before(h.DueAt) }

// State says in a word how the host stands.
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

// AskHost is the remedy where only another host can do what was asked.
const AskHost = "run the command on that host, or with DISPATCH_URL and DISPATCH_TOKEN set to its server"

// InArchive reports whether a host must read the run's saved work from its parcel: it was saved elsewhere, or while the run was live.
func (r Run) InArchive(host string) bool {
	return r.Host != host || (r.ArchiveID != "" && r.SavedAs != r.ID)
}

// WorkArchive is a space's saved work, in a form that any host can serve, or rebuild the space from.
type WorkArchive struct {
	// ID is the same for saves of a space between which nothing changed.
	ID string `json:"id"`
	// Manifest describes the repos, and Packs holds, by name, the objects that their sources lack.
	Manifest []byte            `json:"manifest"`
	Packs    map[string][]byte `json:"packs,omitempty"`
	// Patch, Stat and Bundles are what diff and fetch give, ready made: a host may be unable to reach the sources.
	Patch   []byte            `json:"patch,omitempty"`
	Stat    []byte            `json:"stat,omitempty"`
	Bundles map[string][]byte `json:"bundles,omitempty"`
}
