package run

import (
	"reflect"
	"slices"
	"time"
)

// UncommittedSubject is the subject of a commit in which a save holds uncommitted work.
const UncommittedSubject = "Save uncommitted work"

// SupersedingSubject is the subject of a commit that joins the agent's rewritten history to what was saved before.
const SupersedingSubject = "Supersede earlier saved work"

// Work describes what was saved of one repo in a space.
type Work struct {
	// Name is the worktree's folder in the space.
	Name     string `json:"name"`
	Location string `json:"location"`
	// Base is the commit that the space started from, or was last synced with. It is empty for a repo with no commits.
	Base string `json:"base"`
	// Head is the commit that holds the agent's commits and, on top of them, its uncommitted work.
	// It descends from the Head of the space's previous save, unless a sync came in between.
	Head string `json:"head"`
	// Others names the saved branches and stashes that Head does not contain. OtherHeads has their commits, in the same order.
	Others     []string `json:"others,omitempty"`
	OtherHeads []string `json:"otherHeads,omitempty"`
	// Tags maps the name of each tag that was made in the space to its object.
	Tags map[string]string `json:"tags,omitempty"`
	// Upstream has the newest of the source's commits that the space has merged, or been rebased on.
	Upstream []string `json:"upstream,omitempty"`
	// DiffBase is Base combined with the Upstream commits, if there are any. The diff and the totals start from it,
	// so that they do not count other people's changes.
	DiffBase string `json:"diffBase,omitempty"`
	// Conflicts has the files that still hold the markers of a sync's conflicts, as QuotePath gives them.
	Conflicts []string `json:"conflicts,omitempty"`
	// LeftOut names what is in the worktree but was not saved.
	LeftOut LeftOut `json:"leftOut,omitzero"`

	FilesChanged int `json:"filesChanged"`
	Insertions   int `json:"insertions"`
	Deletions    int `json:"deletions"`
}

// Changed reports whether there is anything to fetch.
func (w Work) Changed() bool { return w.Head != w.Base || len(w.Others) > 0 || len(w.Tags) > 0 }

// DiffStart returns the commit from which the space's own changes are counted.
func (w Work) DiffStart() string {
	if w.DiffBase != "" {
		return w.DiffBase
	}
	return w.Base
}

// Edit is a save of a space's work between two runs, after a person had changed or synced it.
type Edit struct {
	Time  time.Time `json:"time"`
	Repos []Work    `json:"repos"`
	// Anew is set if the worktrees had been rebuilt from their sources since the run, so that they lack its work.
	Anew bool `json:"anew,omitempty"`
	// Sync is set if a sync made this save, and not a change by hand.
	Sync *Sync `json:"sync,omitempty"`
	// SavedAs and ArchiveID mean the same as in Run.
	SavedAs   string `json:"savedAs"`
	ArchiveID string `json:"parcel,omitempty"`
}

// Edited returns a copy of the run that has the work of its nth edit in place of its own. Edits count from 1, and
// 0 returns the run unchanged.
func (r Run) Edited(n int) Run {
	if n <= 0 {
		return r
	}
	edit := r.Edits[n-1]
	r.Repos = edit.Repos
	r.SavedAs = edit.SavedAs
	r.ArchiveID = edit.ArchiveID
	r.SaveError = ""
	return r
}

// Latest returns a copy of the run that has the work of its last edit, if it has any, in place of its own.
func (r Run) Latest() Run { return r.Edited(len(r.Edits)) }

// RecordSave records the final save of the run's work. failure is why the save failed, if it did, and archiveID is
// empty if the work is on its host alone. It may be repeated, even on a closed run, to make up for a failed save.
func (r *Run) RecordSave(work []Work, archiveID string, failure error) {
	r.Repos = work
	r.SavedAs = r.ID
	r.ArchiveID = archiveID
	r.SaveError = ""
	if failure != nil {
		r.SaveError = Headline(failure.Error(), 500)
	}
}

// RecordCheckpoint records a save of the run's space other than the run's final one. r must be the space's last
// provisioned run. It reports whether the save became one of the run's edits, and so must be kept.
//
// Before the final save, a checkpoint is the agent's work so far, and is only of use if it has an archive from which
// another host could go on. After it, a checkpoint is a person's edit, provided that it differs from what is known.
func (r *Run) RecordCheckpoint(save Edit) (isEdit bool) {
	if !r.Closed() && !r.WorkSaved() {
		if save.ArchiveID != "" {
			r.Repos = save.Repos
			r.SavedAs = save.SavedAs
			r.ArchiveID = save.ArchiveID
		}
		return false
	}
	if !slices.ContainsFunc(save.Repos, Work.Changed) {
		return false
	}
	if reflect.DeepEqual(save.Repos, r.Latest().Repos) || reflect.DeepEqual(save.Repos, r.Refreshed) {
		return false
	}
	save.Anew = r.Refreshed != nil
	r.Edits = append(r.Edits, save)
	return true
}

// WorkArchive is a space's saved work, in a form that any host can serve, or rebuild the space from.
type WorkArchive struct {
	// ID is the same for two saves of a space if nothing changed between them.
	ID string `json:"id"`
	// Manifest describes the repos.
	Manifest []byte `json:"manifest"`
	// Packs maps each repo's name to a git pack of the objects that its source lacks.
	Packs map[string][]byte `json:"packs,omitempty"`
	// Patch, Stat and Bundles are the output of `dispatch diff` and `dispatch fetch`. They are made in advance,
	// because the host that serves them may be unable to reach the sources.
	Patch   []byte            `json:"patch,omitempty"`
	Stat    []byte            `json:"stat,omitempty"`
	Bundles map[string][]byte `json:"bundles,omitempty"`
}

// InArchive reports whether a host must read the run's saved work from its WorkArchive. That is so if the work was
// saved on another host, or by an interim save, of which the host keeps no copy.
func (r Run) InArchive(host string) bool {
	return r.Host != host || (r.ArchiveID != "" && !r.WorkSaved())
}
