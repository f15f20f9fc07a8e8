package userrepo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/worktree/rebase"
)

// These files are in a checkout's git folder while a landing changes the checkout, and afterwards only if it was killed.
const (
	journalFile = "dispatch-landing.json"
	lockFile    = "dispatch-landing.flock"
	indexFile   = "dispatch-landing.index"
)

// journal is what the next landing needs in order to clean up after one that was killed.
type journal struct {
	Branch string `json:"branch"`
	Start  string `json:"start"`
	// Steps has the commits that the landing was to make. For one that only changes the files, its one step has no subject.
	Steps []journalStep `json:"steps"`
	// CommitPID is the process of its last `git commit`, which may outlive it.
	CommitPID int `json:"commitPid,omitempty"`
}

type journalStep struct {
	Tree    string `json:"tree"`
	Subject string `json:"subject,omitempty"`
	Merged  string `json:"merged,omitempty"`
}

// begin locks the checkout against other landings, and writes the journal. The caller must call end once the checkout is in order again.
func (l *Landing) begin(ctx context.Context) (end func(), err error) {
	unlock, err := l.lock()
	if err != nil {
		return nil, err
	}
	head, err := l.repo.Commit(ctx, "HEAD")
	if err == nil && head != l.start {
		err = run.Invalidf("%s has moved meanwhile, so nothing was landed: try again", l.Branch)
	}
	if err == nil {
		err = l.writeJournal(0)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return func() {
		l.removeJournal()
		unlock()
	}, nil
}

// lock takes the lock that a landing holds while it is alive.
func (l *Landing) lock() (unlock func(), err error) {
	lock := flock.New(l.gitPath(lockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the checkout: %w", err)
	}
	if !locked {
		return nil, run.Invalidf("another landing is under way in %s: wait for it", l.root)
	}
	return func() {
		// Neither failure does harm: the lock ends with the process, and an empty file is left.
		_ = os.Remove(lock.Path())
		_ = lock.Unlock()
	}, nil
}

func (l *Landing) writeJournal(commitPID int) error {
	record := journal{Branch: l.Branch, Start: l.start, CommitPID: commitPID}
	for _, planned := range l.commits {
		step := journalStep{Tree: planned.tree, Merged: planned.merged}
		if l.request.Method != Uncommitted {
			step.Subject = rebase.Commit{Message: planned.message}.Subject()
		}
		record.Steps = append(record.Steps, step)
	}
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := durable.WriteFile(l.gitPath(journalFile), data); err != nil {
		return fmt.Errorf("record the landing: %w", err)
	}
	return nil
}

func (l *Landing) removeJournal() {
	// A journal that is left describes a checkout that is in order, and the next landing finds that out.
	for _, name := range []string{indexFile, indexFile + ".lock", journalFile} {
		_ = os.Remove(l.gitPath(name))
	}
}

// RecoverLanding cleans up after a landing that was killed, and says in a sentence what it did. It returns "" if there was none.
//
// A landing that had made all its commits stands. Any other is taken back, unless the user has since changed what it touched.
// The error then says how to take it back by hand. PlanLanding does all this too, but has no way to report a success.
func (c Checkout) RecoverLanding(ctx context.Context) (report string, err error) {
	if c.Bare {
		return "", nil
	}
	l, err := c.newLanding(ctx)
	if err != nil {
		return "", err
	}
	return l.recoverEarlier(ctx)
}

func (l *Landing) recoverEarlier(ctx context.Context) (report string, err error) {
	if !exists(l.gitPath(journalFile)) {
		return "", nil
	}
	unlock, err := l.lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	data, err := os.ReadFile(l.gitPath(journalFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	var killed journal
	if err == nil {
		err = json.Unmarshal(data, &killed)
	}
	if err == nil && len(killed.Steps) == 0 {
		err = errors.New("it has no steps")
	}
	if err != nil {
		return "", fmt.Errorf("an earlier landing was killed, and its record cannot be read (%w): check `git status`, and delete %s", err, l.gitPath(journalFile))
	}
	if killed.CommitPID != 0 && proc.Alive(killed.CommitPID) {
		return "", run.Invalidf("an earlier landing was killed, and its `git commit` (process %d) still runs: wait for that, or end it, and land again", killed.CommitPID)
	}
	if exists(l.gitPath("index.lock")) {
		return "", run.Invalidf("an earlier landing was killed, and git's index is still locked: if no git is running, delete %s, and land again", l.gitPath("index.lock"))
	}
	l.Branch = killed.Branch
	l.start = killed.Start
	report, err = l.cleanUpAfter(context.WithoutCancel(ctx), killed)
	if err == nil || run.IsInvalid(err) {
		l.removeJournal()
	}
	return report, err
}

// cleanUpAfter does the work of RecoverLanding.
func (l *Landing) cleanUpAfter(ctx context.Context, killed journal) (report string, err error) {
	// Only the landing's own merge is dropped, and none that the user has begun since.
	mergeHead, _ := os.ReadFile(l.gitPath("MERGE_HEAD"))
	if merged := killed.Steps[0].Merged; merged != "" && strings.TrimSpace(string(mergeHead)) == merged {
		if err := l.repo.Run(ctx, "merge", "--quit"); err != nil {
			return "", err
		}
	}
	branch, err := Checkout{Root: l.root}.Branch(ctx)
	if err != nil {
		return "", err
	}
	tip, err := l.repo.Commit(ctx, "HEAD")
	if err != nil {
		return "", err
	}
	made, onlyThose, err := l.countMade(ctx, killed, tip)
	if err != nil {
		return "", err
	}
	if made == len(killed.Steps) {
		return "An earlier landing was killed just after its last commit, so its work is on " + l.Branch + ".", l.catchUpIndex(ctx, killed, tip, onlyThose)
	}
	touched, err := l.touchedPaths(ctx, killed.trees())
	if err != nil {
		return "", err
	}
	if branch != l.Branch || !onlyThose {
		return "", run.Invalidf("an earlier landing on %s was killed halfway, and you have committed or switched since, so nothing is undone. "+
			"`git diff %.12s` shows what you have of it in %s: restore what you do not want with `git restore --source=%.12[2]s --staged --worktree PATH`, and land again",
			l.Branch, l.start, run.ListPaths(touched))
	}
	files, edited, err := l.editedSince(ctx, touched, append(killed.trees(), l.start, tip))
	if err != nil {
		return "", err
	}
	if len(edited) > 0 {
		return "", run.Invalidf("an earlier landing on %s was killed halfway, and %s changed since, so nothing is undone. Copy what you want to keep of that. "+
			"Then run `git reset --soft %.12s`, and `git restore --staged --worktree PATH` for %s, and land again",
			l.Branch, run.ListPaths(edited), l.start, strings.Join(touched, ", "))
	}
	if err := l.takeBack(ctx, tip, files, touched); err != nil {
		return "", fmt.Errorf("%s could not be put back to %.12s: %w", l.Branch, l.start, err)
	}
	return fmt.Sprintf("An earlier landing was killed halfway. It is undone, and %s is back at %.12s.", l.Branch, l.start), nil
}

func (j journal) trees() (trees []string) {
	for _, step := range j.Steps {
		trees = append(trees, step.Tree)
	}
	return trees
}

// countMade counts the commits up to tip that a killed landing made, and reports whether tip has just those on top of the start.
// A hook may have changed the files of a commit or its message, so either is enough to know it by.
func (l *Landing) countMade(ctx context.Context, killed journal, tip string) (made int, onlyThose bool, err error) {
	commits, err := l.repo.Commits(ctx, tip, []string{l.start})
	if err != nil {
		return 0, false, err
	}
	last := l.start
	for i, commit := range commits[:min(len(commits), len(killed.Steps))] {
		tree, err := l.repo.Output(ctx, "rev-parse", commit.ID+"^{tree}")
		if err != nil {
			return 0, false, err
		}
		step := killed.Steps[i]
		if commit.Parent != last || (tree != step.Tree && commit.Subject() != step.Subject) {
			break
		}
		last = commit.ID
		made++
	}
	return made, last == tip, nil
}

// catchUpIndex gives the index what a hook changed in a landing's last commit, if the branch still stands there.
func (l *Landing) catchUpIndex(ctx context.Context, killed journal, tip string, atLastCommit bool) error {
	if !atLastCommit {
		return nil
	}
	changed, err := l.repo.Records(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", killed.Steps[len(killed.Steps)-1].Tree, tip)
	if err != nil {
		return err
	}
	return l.resetIndex(ctx, changed)
}

// editedSince returns the git tree of the start with the given paths as they are on disk, which the landing's own index then has too.
// It also lists the paths whose content is in none of the known trees, and so is the user's.
func (l *Landing) editedSince(ctx context.Context, paths, known []string) (files string, edited []string, err error) {
	own := l.repo.With("GIT_INDEX_FILE=" + l.gitPath(indexFile))
	if err := errors.Join(os.RemoveAll(l.gitPath(indexFile+".lock")), own.Run(ctx, "read-tree", l.start)); err != nil {
		return "", nil, err
	}
	if err := own.Stream(ctx, strings.NewReader(strings.Join(paths, "\x00")), nil, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
		return "", nil, err
	}
	if files, err = own.Output(ctx, "write-tree"); err != nil {
		return "", nil, err
	}
	edited = slices.Clone(paths)
	for _, tree := range known {
		differing, err := l.repo.Records(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", tree, files)
		if err != nil {
			return "", nil, err
		}
		slices.Sort(differing)
		edited = slices.DeleteFunc(edited, func(name string) bool {
			_, differs := slices.BinarySearch(differing, name)
			return !differs
		})
	}
	return files, edited, nil
}

// takeBack returns the branch from tip, the files from the tree that editedSince made, and the index at the touched paths, to the start.
func (l *Landing) takeBack(ctx context.Context, tip, files string, touched []string) error {
	if err := l.repo.With("GIT_INDEX_FILE="+l.gitPath(indexFile)).Run(ctx, "read-tree", "-m", "-u", files, l.start); err != nil {
		return err
	}
	if tip != l.start {
		if err := l.repo.Run(ctx, "update-ref", "-m", "dispatch land: undo", "HEAD", l.start, tip); err != nil {
			return err
		}
	}
	return l.resetIndex(ctx, touched)
}

// resetIndex gives the user's index what HEAD has at some paths.
func (l *Landing) resetIndex(ctx context.Context, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	return l.repo.Stream(ctx, strings.NewReader(strings.Join(paths, "\x00")), nil,
		"--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
}
