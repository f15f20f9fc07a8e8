// Package snapshot captures all the work in a tree that an agent has used (commits, branches, tags, stashes and uncommitted
// files), and restores it in a fresh tree.
//
// The agent controlled the tree, so nothing in it is trusted. A capture never writes to the tree. It runs git in a sandbox,
// with a throwaway staging repo in place of the tree's own .git, and then sends the new objects to the store. Whatever
// cannot be saved is listed in a run.LeftOut, so that no work is dropped silently. Start at Capture.Take.
package snapshot

import (
	"maps"
	"slices"
)

// Refs records which objects a repo's refs point at.
type Refs struct {
	// Commit is HEAD, or empty before the first commit.
	Commit string `json:"commit,omitempty"`
	// Branch is empty if HEAD is detached.
	Branch   string            `json:"branch,omitempty"`
	Branches map[string]string `json:"branches,omitempty"`
	// Stashes lists the stash commits, the newest first.
	Stashes []string `json:"stashes,omitempty"`
	// Tags maps the name of each tag that was made in the tree to its object. The source's own tags are not included.
	Tags map[string]string `json:"tags,omitempty"`
}

func (r *Refs) setTag(name, id string) {
	if r.Tags == nil {
		r.Tags = map[string]string{}
	}
	r.Tags[name] = id
}

// ids returns the distinct objects that the refs point at, sorted.
func (r Refs) ids() []string {
	ids := slices.Concat([]string{r.Commit}, r.Stashes, slices.Collect(maps.Values(r.Branches)), slices.Collect(maps.Values(r.Tags)))
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

// replace returns a copy of the refs in which each id is mapped through replacements.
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
	// Upstream lists the newest commits in Commit's history that came from the source, as far as that is known.
	Upstream []string `json:"upstream,omitempty"`
	// Screened is true if Head holds uncommitted work that went through the screen for secrets and huge files. Any such file
	// in it was therefore staged by the agent on purpose, and Restore stages it again.
	Screened bool `json:"screened,omitempty"`
}

// At returns the snapshot of an untouched checkout of a commit.
func At(commit, branch string) Snapshot {
	s := Snapshot{Refs: Refs{Commit: commit, Branch: branch}, Head: commit}
	if commit != "" && branch != "" {
		s.Branches = map[string]string{branch: commit}
	}
	return s
}

// Tips returns the commits and tags from which the whole snapshot is reachable, sorted.
func (s Snapshot) Tips() []string {
	refs := s.Refs
	refs.Commit = s.Head
	return refs.ids()
}

func stashName(id string) string { return "stash-" + id[:8] }

// Named returns the commit of each branch and stash, by a name that is valid for a branch.
func (s Snapshot) Named() map[string]string {
	named := map[string]string{}
	for _, id := range s.Stashes {
		named[stashName(id)] = id
	}
	maps.Copy(named, s.Branches)
	return named
}
