package run

import (
	"fmt"
	"slices"
	"strings"
)

// ResolutionPrefix starts the task of a run that resolves the conflicts of a sync. The task whose work has them follows it.
const ResolutionPrefix = "Resolve the conflicts of: "

// SyncRequest asks for a space's work to be rebased on newer commits of its sources.
type SyncRequest struct {
	// Onto is a branch, tag or commit of the source. The default is the branch that the space is based on.
	Onto string `json:"onto,omitempty"`
	// Repo limits the sync to the repo of this name. With several repos, Onto needs it.
	Repo string `json:"repo,omitempty"`
}

// Base is the commit of its source on which one repo of a space is based.
type Base struct {
	Name     string `json:"name"`
	Location string `json:"location"`
	// Branch is the one that a sync follows. It is empty if the space did not start on a branch.
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit"`
	// HasWork is set if the space's last save has changes on top of it.
	HasWork bool `json:"hasWork,omitempty"`
}

// Sync describes one rebase of a space's work.
type Sync struct {
	ID string `json:"id"`
	// Repos lists the repos whose base has moved.
	Repos []RepoSync `json:"repos"`
}

// RepoSync says what a sync did to one repo.
type RepoSync struct {
	// Base is the new base, and From is the commit of the old one.
	Base
	From string `json:"from"`
	// Gained counts the commits that only the new base has. Lost counts those of the source that only the old base, or the work, had.
	Gained int `json:"gained"`
	Lost   int `json:"lost,omitempty"`
	// Uncommitted has the subjects of the space's commits that could not be made again. Their changes are in the files.
	Uncommitted []string `json:"uncommitted,omitempty"`
	// Conflicts has the paths that both sides changed in ways that git could not merge, as QuotePath gives them.
	Conflicts []string `json:"conflicts,omitempty"`
	// Setup is the repo's setup command, which a sync does not run.
	Setup string `json:"setup,omitempty"`
}

// SyncResult is the answer to a SyncRequest.
type SyncResult struct {
	// Summary says in sentences what has happened.
	Summary string `json:"summary"`
	// Repos is empty if the space was up to date.
	Repos []RepoSync `json:"repos,omitempty"`
	// Conflicts has the files that are still to be resolved, and Run is the run that was started for that.
	Conflicts []string `json:"conflicts,omitempty"`
	Run       *Log     `json:"run,omitempty"`
}

// Summary has a sentence or two for each repo that has moved.
func (s Sync) Summary() string {
	var lines []string
	for _, repo := range s.Repos {
		base := fmt.Sprintf("%.12s", repo.Commit)
		if repo.Branch != "" {
			base = repo.Branch + " at " + base
		}
		line := fmt.Sprintf("%s is now based on %s, with %s.", repo.Name, base, countOf(repo.Gained, "new commit"))
		if repo.Lost > 0 {
			line += fmt.Sprintf(" It no longer has %s of the source, which that base lacks.", countOf(repo.Lost, "commit"))
		}
		if len(repo.Uncommitted) > 0 {
			line += fmt.Sprintf(" The changes of %s did not apply, and are now uncommitted.", countOf(len(repo.Uncommitted), "commit"))
		}
		if len(repo.Conflicts) > 0 {
			line += " The work conflicts with it in " + ListPaths(repo.Conflicts) + "."
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// Report is what the space's agents are told of the sync.
func (s Sync) Report() string {
	const maxSubjects = 50
	lines := []string{"I synced this space, which rebased its work. " + s.Summary()}
	for _, repo := range s.Repos {
		if repo.From != "" {
			lines = append(lines, fmt.Sprintf("In %s, `git diff %.12s %.12s` shows what came in.", repo.Name, repo.From, repo.Commit))
		}
		if subjects := repo.Uncommitted; len(subjects) > 0 {
			lines = append(lines, fmt.Sprintf("The commits that are to be made again had the subjects %q.", subjects[:min(len(subjects), maxSubjects)]))
		}
		if repo.Setup != "" {
			lines = append(lines, fmt.Sprintf("If its dependencies have changed, run its setup command again: `%s`.", Headline(repo.Setup, 500)))
		}
	}
	return strings.Join(append(lines, "Read a file again before you edit it."), "\n")
}

// Unresolved lists the files of some work whose conflicts are still to be resolved. sync is the one that left exactly this work, or nil.
// It adds the conflicts that no markers show, such as those in a binary or a deleted file. With several repos, each path starts with its repo's name.
func Unresolved(work []Work, sync *Sync) []string {
	var paths []string
	add := func(repo string, conflicts []string) {
		for _, path := range conflicts {
			if len(work) > 1 {
				path = repo + "/" + path
			}
			paths = append(paths, path)
		}
	}
	for _, repo := range work {
		add(repo.Name, repo.Conflicts)
	}
	if sync != nil {
		for _, repo := range sync.Repos {
			add(repo.Name, repo.Conflicts)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// RecordSync records the save that follows a sync, in the space's last provisioned run. It may be repeated. It reports whether the save
// became one of the run's edits. Unlike a person's edit it does even if no change is left, as when all of the work has been landed.
func (r *Run) RecordSync(save Edit) (isEdit bool) {
	if last := r.LastSync(); last != nil && last.ID == save.Sync.ID {
		return false
	}
	save.Anew = r.Refreshed != nil
	hadWork := !save.Anew && slices.ContainsFunc(r.Latest().Repos, Work.Changed)
	if !hadWork && !slices.ContainsFunc(save.Repos, Work.Changed) {
		return false
	}
	r.Edits = append(r.Edits, save)
	return true
}

// LastSync returns the sync that made the run's last edit, or nil if that is a person's, or there is none.
func (l Log) LastSync() *Sync {
	if len(l.Edits) == 0 {
		return nil
	}
	return l.Edits[len(l.Edits)-1].Sync
}

// ListPaths names the first few of some paths.
func ListPaths(paths []string) string {
	const most = 5
	if len(paths) <= most {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
