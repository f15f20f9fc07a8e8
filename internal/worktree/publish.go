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
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
)

// publishedHead is the key of Work.Head in repo.Published. No branch has this name.
const publishedHead = ""

// markPublished notes that r.Work can be fetched from now on, so that all later work must extend it.
func (r *repo) markPublished() {
	published := map[string]string{}
	maps.Copy(published, r.Published)
	published[publishedHead] = r.Work.Head
	for i, name := range r.Work.Others {
		published[name] = r.Work.OtherHeads[i]
	}
	r.Published = published
}

// publish derives r.Work, which the user gets, from r.State, which is the tree exactly as it was.
// The two differ in two ways. The work has been through the user's filters. And each of its heads descends from the
// one that was published before, whatever the agent has done to its history, so a fetched branch only moves forward.
func (m *Manager) publish(ctx context.Context, spaceID string, r *repo, storeDir, lfsDir string, leftOut run.LeftOut, credit Credit) error {
	if r.Published == nil {
		r.markPublished() // the base, or a save of format 1
	}
	store := syncedStore(storeDir)
	otherNames, err := others(ctx, store, *r)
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
			work.Tags[name] = filtered(commit) // the tag's own object leads to unfiltered files
		}
	}
	for _, commit := range r.State.Upstream {
		if err := p.addUpstream(ctx, &work, filtered(commit)); err != nil {
			return fmt.Errorf("set the source's commits apart: %w", err)
		}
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

// extend returns a commit that has the files of head, and descends from both previous and commit.
// head is commit itself, or the uncommitted work on top of it. Any of the three may be empty.
func (p publisher) extend(ctx context.Context, previous, commit, head string) (string, error) {
	if previous == "" || previous == p.base || previous == head {
		return head, nil
	}
	forward, err := p.store.IsAncestor(ctx, previous, head)
	if err != nil || forward {
		return head, err
	}
	hasCommit, err := p.store.IsAncestor(ctx, commit, previous)
	if err != nil {
		return "", err
	}
	tree, err := p.treeOf(ctx, head)
	if err != nil {
		return "", err
	}
	subject := snapshot.UncommittedSubject
	if head == commit {
		subject = "Supersede earlier saved work"
	}
	if commit != "" && !hasCommit {
		return p.commit(ctx, tree, subject, head, commit, previous) // `git log --first-parent` follows the agent's own commits
	}
	previousTree, err := p.treeOf(ctx, previous)
	if err != nil || previousTree == tree {
		return previous, err
	}
	return p.commit(ctx, tree, subject, head, previous)
}

func (p publisher) treeOf(ctx context.Context, commit string) (string, error) {
	if commit == "" {
		return p.store.Output(ctx, "mktree")
	}
	return p.store.Output(ctx, "rev-parse", "--verify", commit+"^{tree}")
}

// commit makes a commit that is as old as the newest of source and the parents. So the same work always gets the same id.
func (p publisher) commit(ctx context.Context, tree, subject, source string, parents ...string) (string, error) {
	var times strings.Builder
	revisions := strings.NewReader(git.Revisions(append([]string{source}, parents...), nil))
	if err := p.store.Stream(ctx, revisions, &times, "rev-list", "--no-walk", "--timestamp", "--max-count=1", "--stdin"); err != nil {
		return "", err
	}
	newest, _, _ := strings.Cut(times.String(), " ")
	seconds, _ := strconv.ParseInt(newest, 10, 64) // an odd commit's date counts as zero, or as now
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

// addUpstream moves the start of work's diff past a commit that came from the source.
func (p publisher) addUpstream(ctx context.Context, work *run.Work, commit string) error {
	start := work.DiffStart()
	included, err := p.store.IsAncestor(ctx, commit, start)
	if err != nil || included {
		return err
	}
	newer, err := p.store.IsAncestor(ctx, start, commit)
	if err != nil {
		return err
	}
	next := commit
	if !newer && start != "" {
		// The space started on a branch of its own. What is not its work is then the merge of the two, conflicts and all.
		out, err := p.store.Output(ctx, "merge-tree", "--write-tree", "--allow-unrelated-histories", start, commit)
		if err != nil && git.Refusal(err) == nil {
			return err
		}
		tree, _, _ := strings.Cut(out, "\n")
		if !git.IsID(tree) {
			return nil // git before 2.38 cannot merge without a checkout, and the diff shows more than the space's changes
		}
		if next, err = p.commit(ctx, tree, "Merge the source's newer commits", "", start, commit); err != nil {
			return err
		}
	}
	work.DiffBase = next
	work.Upstream = append(work.Upstream, commit)
	return nil
}
