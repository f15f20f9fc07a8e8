package gitgate

import (
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/platform/git"
)

func TestUpstream(t *testing.T) {
	t.Parallel()
	host := newShell(t)
	host.run(`git init -q -b main src; cd src; commit one; git clone -q --bare . ../up.git; git worktree add -q ../linked; ln -s src ../alias
		git -C ../up.git worktree add -q ../of-bare`)
	for _, c := range []struct{ setup, location, want string }{
		{"", "https://example.com/a.git", "https://example.com/a.git"},
		{"", "$/up.git", "$/up.git"},
		{"", "$/src", ""},
		{"", "file://$/src", ""},
		{"git remote add fork git@example.com:fork.git", "$/src", "git@example.com:fork.git"},
		{"git remote add third ssh://git:secret@example.com/c", "$/src", ""},
		{"git config branch.main.remote third", "$/src", "ssh://git@example.com/c"},
		{"git remote add origin https://me:p@ss@example.com/a@b.git", "$/src", "https://example.com/a@b.git"},
		{"git remote set-url origin https://token@example.com/a.git", "$/linked", "https://example.com/a.git"},
		{"git remote set-url origin ../up", "$/src", "$/up.git"},
		{"git remote set-url origin .", "$/src", ""},
		{"git remote set-url origin ../alias/.git", "$/src", ""},
		{"git remote set-url origin ../linked", "$/src", ""},
		{`git remote set-url origin "file://$ROOT/src"`, "$/linked", ""},
		{"git -C ../up.git remote set-url origin ../up.git", "$/of-bare", ""},
	} {
		host.run("cd src; " + c.setup)
		got, err := Upstream(t.Context(), strings.ReplaceAll(c.location, "$", host.dir))
		if want := strings.ReplaceAll(c.want, "$", host.dir); got != want || err != nil {
			t.Errorf("%s after %q: got %q, %v; want %q", c.location, c.setup, got, err, want)
		}
	}
}

func TestRefNamesAreJudgedAsGitDoes(t *testing.T) {
	t.Parallel()
	pieces := rapid.SampledFrom([]string{"a", "b", "é", "/", "-", ".", ".lock", "@", "{", "*", ":", "^", " ", "\n", "\\"})
	names := rapid.SliceOfN(pieces, 1, 4)
	for seed := range 100 {
		ref := "refs/heads/" + strings.Join(names.Example(seed), "")
		_, valid, err := git.Isolated(os.TempDir()).Ask(t.Context(), "check-ref-format", ref)
		req, readErr := readRequest(strings.NewReader(packet(zero+" "+strings.Repeat("1", 40)+" "+ref+"\x00 atomic") + flushPacket))
		if err != nil || readErr != nil || !req.atomic || valid != (req.check(nil) == nil) {
			t.Errorf("%q: git says %v, we say %v (%v, %v)", ref, valid, req.check(nil), err, readErr)
		}
	}
}
