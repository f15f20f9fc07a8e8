// Package snapshot captures all the work in a tree that an agent has used, and puts it back in a
// fresh one.
package snapshot

import (
	"maps"
	"slices"
)

// Refs is where a repo's refs stand.
type Refs struct {
	// Commit is HEAD, or empty before the first commit.
	Commit string `json:"commit,omitempty"`
	// Branch is empty if HEAD is detached.
	Branch   string            `json:"branch,omitempty"`
	Branches map[string]string `json:"branches,omitempty"`
	// Stashes has the newest first.
	Stashes []string `json:"stashes,omitempty"`
	// Tags has the object of each tag that was made in the tree.
	Tags map[string]string `json:"tags,omitempty"`
}

func (r *Refs) setTag(name, id string) {
	if r.Tags == nil {
		r.Tags = map[string]string{}
	}
	r.Tags[name] = id
}

// ids lists what the refs point at, sorted.
func (r Refs) ids() []string {
	ids := slices.Concat([]string{r.Commit}, r.Stashes, slices.Collect(maps.Values(r.Branches)), slices.Collect(maps.Values(r.Tags)))
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

// replace returns a copy that points at the replacement of each id.
func (r Refs) replace(replacements map[string]string) Refs {
	replaced := Refs{Commit: replacements[r.Commit], Branch: r.Branch, Branches: map[string]string{}}
	for name, id := range r.Branches {
		replaced.Branches[name] = replacements[id]
	}
	for name, id := range r.Tags {
		replaced.setTag(name, replacements[id])
	}
	for _, id := range r.Stashes {
		replaced.Stashes = append(replaced.Stashes, replacements[id])
	}
	return replaced
}

// Snapshot is the state of a tree.
type Snapshot struct {
	Refs
	// Head is Commit, or a commit on top of it that holds the uncommitted work.
	Head string `json:"head,omitempty"`
	// Upstream has the newest commits in Commit's history that came from the source, as far as they are known.
	Upstream []string `json:"upstream,omitempty"`
	// Screened says that Head has uncommitted work, in which any secret or huge file had been staged.
	Screened bool `json:"screened,omitempty"`
}

// At is the snapshot of an untouched checkout.
func At(commit, branch string) Snapshot {
	s := Snapshot{Refs: Refs{Commit: commit, Branch: branch}, Head: commit}
	if commit != "" && branch != "" {
		s.Branches = map[string]string{branch: commit}
	}
	return s
}

// Tips lists the commits and tags that reach all of the snapshot, sorted.
func (s Snapshot) Tips() []string {
	refs := s.Refs
	refs.Commit = s.Head
	return refs.ids()
}

func stashName(id string) string { return "stash-" + id[:8] }

// Named returns the branches and stashes, each under a name that a branch can have.
func (s Snapshot) Named() map[string]string {
	named := map[string]string{}
	for _, id := range s.Stashes {
		named[stashName(id)] = id
	}
	maps.Copy(named, s.Branches)
	return named
}
