package worktree

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// publishedHead is the key of Work.Head in repo.Published. No branch has this name.
const publishedHead = ""

// markPublished records that the user can fetch r.Work from now on, so that all later work must descend from it.
func (r *repo) markPublished() {
	published := map[string]string{}
	maps.Copy(published, r.Published)
	published[publishedHead] = r.Work.Head
	for i, name := range r.Work.Others {
		published[name] = r.Work.OtherHeads[i]
	}
	r.Published = published
}

// publish derives r.Work, which the user fetches, from r.State, which is the repo exactly as the agent left it.
//
// They differ in two ways. First, the work has been through the user's git filters. Second, each of its heads descends from
// the head that was published before, even if the agent has since amended, rebased or reset. That is why a fetched branch
// only ever moves forward.
func (m *Manager) publish(ctx context.Context, spaceID string, r *repo, storeDir, lfsDir string, leftOut run.LeftOut, credit Credit) error {
	if r.Published == nil {
		// Nothing has been recorded yet, so r.Work is either the base or a save of format 1.
		r.markPublished()
	}
	store := syncedStore(storeDir)
	otherNames, err := otherBranches(ctx, store, *r)
	if err != nil {
		return fmt.Errorf("list the other branches: %w", err)
	}
	tagged, err := taggedCommits(ctx, store, r.State.Tags)
	if err != nil {
		return fmt.Errorf("read the tags: %w", err)
	}
	named := r.State.Named()
	tips := append([]string{r.State.Head}, slices.Sorted(maps.Values(tagged))...)
	for _, name := range otherNames {
		tips = append(tips, named[name])
	}
	rewritten, err := m.applyFilters(ctx, spaceID, r, storeDir, lfsDir, tips, &leftOut)
	if err != nil {
		return fmt.Errorf("apply the checkout's filters: %w", err)
	}
	filtered := func(commit string) string {
		if id := rewritten[commit]; id != "" {
			return id
		}
		return commit
	}

	work := run.Work{Name: r.Work.Name, Location: r.Work.Location, Base: r.Work.Base, Others: otherNames, LeftOut: leftOut}
	p := publisher{store: store, base: work.Base, credit: credit}
	if work.Head, err = p.extend(ctx, r.Published[publishedHead], filtered(r.State.Commit), filtered(r.State.Head)); err != nil {
		return fmt.Errorf("extend the last save: %w", err)
	}
	for _, name := range otherNames {
		tip := filtered(named[name])
		head, err := p.extend(ctx, r.Published[name], tip, tip)
		if err != nil {
			return fmt.Errorf("extend the last save of %s: %w", name, err)
		}
		work.OtherHeads = append(work.OtherHeads, head)
	}
	work.Tags = maps.Clone(r.State.Tags)
	for name, commit := range tagged {
		if filtered(commit) != commit {
			// An annotated tag's object points at the unfiltered commit, so the tag becomes a lightweight one.
			work.Tags[name] = filtered(commit)
		}
	}
	for _, commit := range r.State.Upstream {
		if err := p.addUpstream(ctx, &work, filtered(commit)); err != nil {
			return fmt.Errorf("set the source's commits apart: %w", err)
		}
	}
	if work.Conflicts, err = stillConflicted(ctx, store, r.State.Head, r.Work.Conflicts); err != nil {
		return fmt.Errorf("look for the markers of conflicts: %w", err)
	}
	if err := countChanges(ctx, store, &work); err != nil {
		return fmt.Errorf("count the changes: %w", err)
	}
	r.Work = work
	return nil
}

// taggedCommits returns the commit of each tag, by its name.
func taggedCommits(ctx context.Context, store git.Git, tags map[string]string) (map[string]string, error) {
	if len(tags) == 0 {
		return nil, nil
	}
	names := slices.Sorted(maps.Keys(tags))
	var query, answer strings.Builder
	for _, name := range names {
		query.WriteString(tags[name] + "^{commit}\n")
	}
	if err := store.Stream(ctx, strings.NewReader(query.String()), &answer, "cat-file", "--batch-check=%(objectname)"); err != nil {
		return nil, err
	}
	ids := strings.Fields(answer.String())
	if len(ids) != len(names) {
		return nil, fmt.Errorf("not all are of commits: %s", run.Headline(answer.String(), 200))
	}
	commits := map[string]string{}
	for i, name := range names {
		commits[name] = ids[i]
	}
	return commits, nil
}

// publisher makes the commits that join one save to the next.
type publisher struct {
	store  git.Git
	base   string
	credit Credit
}

// extend returns a commit that has the files of head, and descends from both previous and commit. Here previous is what was
// published last, commit is the agent's latest commit, and head is either commit itself or the commit of uncommitted work on
// top of it. Any of the three may be empty.
func (p publisher) extend(ctx context.Context, previous, commit, head string) (string, error) {
	if previous == "" || previous == p.base || previous == head {
		return head, nil
	}
	forward, err := p.store.IsAncestor(ctx, previous, head)
	if err != nil {
		return head, err
	}
	if forward {
		return head, nil
	}
	hasCommit, err := p.store.IsAncestor(ctx, commit, previous)
	if err != nil {
		return "", err
	}
	tree, err := p.treeOf(ctx, head)
	if err != nil {
		return "", err
	}
	subject := run.UncommittedSubject
	if head == commit {
		subject = run.SupersedingSubject
	}
	if commit != "" && !hasCommit {
		// The agent's commit is the first parent, so that `git log --first-parent` follows the agent's own history.
		return p.commit(ctx, tree, subject, head, commit, previous)
	}
	previousTree, err := p.treeOf(ctx, previous)
	if err != nil {
		return previous, err
	}
	if previousTree == tree {
		return previous, nil
	}
	return p.commit(ctx, tree, subject, head, previous)
}

// treeOf returns a commit's tree, or the empty tree if there is no commit.
func (p publisher) treeOf(ctx context.Context, commit string) (string, error) {
	if commit == "" {
		return p.store.Output(ctx, "mktree")
	}
	return p.store.Output(ctx, "rev-parse", "--verify", commit+"^{tree}")
}

// commit makes a commit of tree, dated like the newest of source and the parents. It does not use the present time, so that
// saving the same work twice gives the same commit id.
func (p publisher) commit(ctx context.Context, tree, subject, source string, parents ...string) (string, error) {
	var times strings.Builder
	revisions := strings.NewReader(git.Revisions(append([]string{source}, parents...), nil))
	if err := p.store.Stream(ctx, revisions, &times, "rev-list", "--no-walk", "--timestamp", "--max-count=1", "--stdin"); err != nil {
		return "", err
	}
	newest, _, _ := strings.Cut(times.String(), " ")
	// If the agent gave a commit an absurd date, that counts as zero, or as now.
	seconds, _ := strconv.ParseInt(newest, 10, 64)
	date := fmt.Sprintf("@%d +0000", min(seconds, time.Now().Unix()))

	args := []string{"commit-tree", "-m", subject, tree}
	if p.credit.CoAuthor != nil {
		args = append(args, "-m", p.credit.CoAuthor.Trailer())
	}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	author := p.credit.Author
	return p.store.As(author.Name, author.Email).With("GIT_AUTHOR_DATE="+date, "GIT_COMMITTER_DATE="+date).Output(ctx, args...)
}

// addUpstream moves the start of work's diff past a commit that the agent merged from the source, so that the diff shows
// only the space's own changes.
func (p publisher) addUpstream(ctx context.Context, work *run.Work, commit string) error {
	start := work.DiffStart()
	included, err := p.store.IsAncestor(ctx, commit, start)
	if err != nil {
		return err
	}
	if included {
		return nil
	}
	newer, err := p.store.IsAncestor(ctx, start, commit)
	if err != nil {
		return err
	}
	next := commit
	if !newer && start != "" {
		// The space started on a branch that has diverged from the commit. The diff must then start from the merge of the
		// two, including any conflict markers, which is why git's exit status for conflicts is ignored.
		out, err := p.store.Output(ctx, "merge-tree", "--write-tree", "--allow-unrelated-histories", start, commit)
		if err != nil && git.Refusal(err) == nil {
			return err
		}
		tree, _, _ := strings.Cut(out, "\n")
		if !git.IsID(tree) {
			// Git before 2.38 cannot merge without a checkout. The diff then also shows the source's changes.
			return nil
		}
		if next, err = p.commit(ctx, tree, "Merge the source's newer commits", "", start, commit); err != nil {
			return err
		}
	}
	work.DiffBase = next
	work.Upstream = append(work.Upstream, commit)
	return nil
}

// otherBranches returns the names of the branches and stashes that have commits which the head, the base and the default
// branch all lack.
func otherBranches(ctx context.Context, store git.Git, r repo) ([]string, error) {
	var revs, out strings.Builder
	named := r.State.Named()
	for _, id := range named {
		if id != r.State.Commit && id != r.Work.Base {
			fmt.Fprintln(&revs, id)
		}
	}
	if revs.Len() == 0 {
		return nil, nil
	}
	for _, id := range strings.Fields(r.State.Head + " " + r.Work.Base + " " + r.Origin.Commit) {
		fmt.Fprintln(&revs, "^"+id)
	}
	if err := store.Stream(ctx, strings.NewReader(revs.String()), &out, "rev-list", "--stdin"); err != nil {
		return nil, err
	}
	outside := strings.Fields(out.String())
	slices.Sort(outside)
	var names []string
	for name, id := range named {
		if _, ok := slices.BinarySearch(outside, id); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
