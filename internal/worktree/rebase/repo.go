// Package rebase works out merges and rebases in memory: it makes git objects, and touches no file and no index. It needs git 2.38.
// A landing uses it in the user's repo, and a sync in a throwaway one.
package rebase

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// WorkTrailer is in each commit that ends a landing, with the head of the work that was landed.
// So a later landing or sync of the same space takes only what is new, even after a squash or a rebase.
const WorkTrailer = "Dispatch-Work"

// Repo is a repo that has both the work and the branch that it is to go onto.
type Repo struct{ git.Git }

// Graft makes a commit of some files, to which no ref will lead. Its parents choose the base of a merge. Empty ids are skipped.
func (r Repo) Graft(ctx context.Context, treeish string, parents ...string) (string, error) {
	args := []string{"commit-tree", "--no-gpg-sign", "-m", "scratch", treeish + "^{tree}"}
	for i, parent := range parents {
		if parent != "" && !slices.Contains(parents[:i], parent) {
			args = append(args, "-p", parent)
		}
	}
	return r.As("", "").Output(ctx, args...)
}

// Merged is the result of a merge.
type Merged struct {
	// Tree has markers in the text files that conflict.
	Tree string
	// Conflicts has the paths that git could not merge. Unmerged has their index entries, each as "MODE ID STAGE\tPATH".
	Conflicts, Unmerged []string
}

// Clean reports whether the merge had no conflict.
func (m Merged) Clean() bool { return len(m.Conflicts) == 0 }

// Merge merges two commits. The markers of a conflict call its sides by the names that are given here.
func (r Repo) Merge(ctx context.Context, ours, theirs string) (Merged, error) {
	records, err := r.Records(ctx, "merge-tree", "--write-tree", "--allow-unrelated-histories", "--no-messages", "-z", ours, theirs)
	refusal := git.Refusal(err)
	conflicts := refusal != nil && refusal.Code == 1 && len(records) > 1
	if err != nil && !conflicts {
		return Merged{}, fmt.Errorf("merge the work, which needs git 2.38 or later: %w", err)
	}
	merged := Merged{Tree: records[0], Unmerged: records[1:]}
	for _, entry := range merged.Unmerged {
		_, path, _ := strings.Cut(entry, "\t")
		merged.Conflicts = append(merged.Conflicts, path)
	}
	merged.Conflicts = slices.Compact(merged.Conflicts)
	return merged, nil
}

// Pick applies the changes that a commit made to its first parent to other files, as a cherry-pick does.
func (r Repo) Pick(ctx context.Context, treeish string, commit Commit) (Merged, error) {
	ours, err := r.Graft(ctx, treeish, commit.Parent)
	if err != nil {
		return Merged{}, err
	}
	return r.Merge(ctx, ours, commit.ID)
}

// Known returns the commits whose changes are not the work's to bring to a branch: the branch itself, the commit at which
// the work began, what it took from its origin, and what has been landed of it.
func (r Repo) Known(ctx context.Context, branch string, work run.Work) ([]string, error) {
	var trailers, history strings.Builder
	revisions := strings.NewReader(git.Revisions([]string{branch}, []string{work.Base}))
	if err := r.Stream(ctx, revisions, &trailers, "log", "--no-show-signature", "--format=%(trailers:key="+WorkTrailer+",valueonly)", "--stdin"); err != nil {
		return nil, fmt.Errorf("look for earlier landings: %w", err)
	}
	revisions = strings.NewReader(git.Revisions([]string{work.Head}, []string{work.Base}))
	if err := r.Stream(ctx, revisions, &history, "rev-list", "--stdin"); err != nil {
		return nil, fmt.Errorf("read the work's history: %w", err)
	}
	named := map[string]bool{}
	for _, commit := range slices.Concat(strings.Fields(trailers.String()), work.Upstream) {
		named[commit] = true
	}
	known := []string{branch, work.Base}
	for commit := range strings.FieldsSeq(history.String()) {
		if named[commit] {
			known = append(known, commit)
		}
	}
	return known, nil
}

// Commit is one of the commits on the agent's own line of history.
type Commit struct {
	// Parent is the first parent, if there is one. IsMerge is set if there are more.
	ID, Parent string
	IsMerge    bool

	Author        run.GitIdentity
	Date, Message string
}

// BySave reports whether a save made the commit, and not the agent.
func (c Commit) BySave() bool { return strings.HasPrefix(c.Message, run.UncommittedSubject) }

// Subject returns the first line of the message.
func (c Commit) Subject() string {
	subject, _, _ := strings.Cut(c.Message, "\n")
	return subject
}

// Commits lists tip and its first parents, the oldest first, without those that the known commits have.
func (r Repo) Commits(ctx context.Context, tip string, known []string) ([]Commit, error) {
	if tip == "" {
		return nil, nil
	}
	var out strings.Builder
	err := r.Stream(ctx, strings.NewReader(git.Revisions([]string{tip}, known)), &out,
		"log", "-z", "--no-show-signature", "--reverse", "--first-parent", "--format=%H%n%P%n%an%n%ae%n%aI%n%B", "--stdin")
	if err != nil {
		return nil, fmt.Errorf("list the work's commits: %w", err)
	}
	var commits []Commit
	for record := range strings.FieldsFuncSeq(out.String(), func(r rune) bool { return r == 0 }) {
		lines := strings.SplitN(record, "\n", 6)
		if len(lines) < 6 {
			return nil, fmt.Errorf("git described a commit as %q", record)
		}
		parent, _, isMerge := strings.Cut(lines[1], " ")
		commits = append(commits, Commit{
			ID: lines[0], Parent: parent, IsMerge: isMerge,
			Author: run.GitIdentity{Name: lines[2], Email: lines[3]}, Date: lines[4], Message: strings.TrimSpace(lines[5]),
		})
	}
	return commits, nil
}
