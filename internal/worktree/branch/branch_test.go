package branch

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

type history struct {
	t   *testing.T
	dir string
	git git.Git
}

func newHistory(t *testing.T) (history, string) {
	dir := t.TempDir()
	h := history{t, dir, git.Isolated(dir).As("Dev", "dev@example.com")}
	h.run("init", "-q")
	h.run("commit", "-q", "--allow-empty", "-m", "Start")
	return h, h.run("rev-parse", "HEAD")
}

func (h history) run(args ...string) string {
	h.t.Helper()
	out, err := h.git.Output(h.t.Context(), args...)
	if err != nil {
		h.t.Fatal(err)
	}
	return out
}

// commit writes a file on top of a parent, and returns the commit.
func (h history) commit(parent, subject, file, content string) string {
	h.run("checkout", "-q", "--detach", parent)
	if err := os.WriteFile(filepath.Join(h.dir, file), []byte(content), 0o600); err != nil {
		h.t.Fatal(err)
	}
	h.run("add", "-A")
	h.run("commit", "-q", "-m", subject)
	return h.run("rev-parse", "HEAD")
}

// push returns the result of Onto, once it has checked that it overwrites nothing, and that repeating it changes nothing.
func (h history) push(work Work, remote string) (own, head string) {
	h.t.Helper()
	work.Repo, work.Subject = h.git, "The task"
	own, head, err := work.Onto(h.t.Context(), remote)
	if err != nil {
		h.t.Fatal(err)
	}
	if forward, _ := h.git.IsAncestor(h.t.Context(), remote, head); remote != "" && !forward {
		h.t.Errorf("%s does not descend from the branch", head)
	}
	if _, again, err := work.Onto(h.t.Context(), head); again != head || err != nil {
		h.t.Errorf("a repetition gives %s after %s: %v", again, head, err)
	}
	return own, head
}

func (h history) expect(commit, subjects, files string) {
	h.t.Helper()
	gotSubjects := strings.ReplaceAll(h.run("log", "--first-parent", "--format=%s", commit), "\n", ", ")
	gotFiles := strings.ReplaceAll(h.run("ls-tree", "--name-only", commit), "\n", " ")
	if gotSubjects != subjects || gotFiles != files {
		h.t.Errorf("got %q with %q, want %q with %q", gotSubjects, gotFiles, subjects, files)
	}
}

func TestOnto(t *testing.T) {
	t.Parallel()
	h, start := newHistory(t)
	first := h.commit(start, "First", "a", "1")
	second := h.commit(first, "Second", "b", "2")

	if _, head := h.push(Work{Head: second, Commit: second, Pushed: first}, first); head != second {
		t.Error("the agent's own commits were not pushed as they are")
	}

	saved := h.commit(first, run.UncommittedSubject+"\n\nCo-Authored-By: Ada <ada@example.com>", "loose", "x")
	own, head := h.push(Work{Head: saved, Commit: first}, "")
	h.expect(head, "The task, First, Start", "a loose")
	if !strings.Contains(h.run("show", "-s", "--format=%B", head), "Co-Authored-By: Ada") {
		t.Error("the co-author is lost")
	}
	// The agent's history lacks that commit, so its next one is joined to it.
	_, head = h.push(Work{Head: second, Commit: second, Pushed: own}, own)
	h.expect(head, "The task, The task, First, Start", "a b")

	theirs := h.commit(first, "Theirs", "theirs", "3")
	_, head = h.push(Work{Head: second, Commit: second, Pushed: first}, theirs)
	h.expect(head, "Merge the branch's new commits, Theirs, First, Start", "a b theirs")

	// What people have dropped does not come back, whether they rewrote the branch or only set it back.
	rewritten := h.commit(start, "Instead", "instead", "4")
	_, head = h.push(Work{Head: second, Commit: second, Pushed: first}, rewritten)
	h.expect(head, "The task, Instead, Start", "b instead")
	_, head = h.push(Work{Head: second, Commit: second, Pushed: first}, start)
	h.expect(head, "The task, Start", "b")

	for remote, want := range map[string]string{first: "", theirs: "", rewritten: first, start: first} {
		if got, err := (Work{Repo: h.git, Head: second, Commit: second, Pushed: first}).Dropped(t.Context(), remote); got != want || err != nil {
			t.Errorf("%s has dropped %q, want %q: %v", remote, got, want, err)
		}
	}

	clash := h.commit(first, "Clash", "b", "other")
	if _, _, err := (Work{Repo: h.git, Head: second, Commit: second, Pushed: first}).Onto(t.Context(), clash); !errors.Is(err, ErrConflict) {
		t.Errorf("a conflict gives %v", err)
	}
}

func TestAgentCommitLooksBelowTheCommitsOfSaves(t *testing.T) {
	t.Parallel()
	h, start := newHistory(t)
	unfiltered := h.commit(start, "Work", "secret", "plain")
	filtered := h.commit(start, "Work", "secret", "encrypted")
	head := h.commit(h.commit(filtered, run.SupersedingSubject, "a", "1"), run.UncommittedSubject, "a", "2")
	if got, err := AgentCommit(t.Context(), h.git, head, unfiltered); got != filtered || err != nil {
		t.Errorf("got %s, %v, want %s", got, err, filtered)
	}
}
