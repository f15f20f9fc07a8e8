package worktree_test

import (
	"fmt"
	"io"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// saves is a scenario in which, after the agent's script, a query of the fetched branch w gives want.
func saves(script, query, want string) func(fixture) {
	return func(f fixture) {
		src := f.source(sample)
		space := f.provision("s", at(src))
		f.agent(space, script)
		works := f.save(space, "r1")
		f.equal(f.sh(f.fetched(src, "r1", works[0]), query), want)

		f.ok(f.m.Remove("s"))
		works[0].LeftOut = run.LeftOut{} // it went with the tree
		f.equal(f.save(f.provision("s"), "r2"), works)
	}
}

const conflict = "git switch -qc side; echo side > a; git commit -qam side; git switch -q trunk; echo mine > a; git commit -qam mine; "

var saving = scenarios{
	"all kinds of work outlive the space": func(f fixture) {
		src := f.source(sample)
		space := f.provision("s", at(src))
		f.agent(space, "echo early > early; git add .; git commit -qm early")
		first := f.save(space, "r1")[0]
		f.agent(space, `git switch -qc side; echo side > a; git commit -qam side; git switch -q --detach trunk
			echo s1 > a; git stash -q; echo s2 > a; git stash -q
			echo det > det; git add .; git commit -qm detached; echo edit > a; rm d/b; echo new > new; echo key > .env`)
		state := "git status --porcelain -b; git log --format=%H; git for-each-ref; git stash list --format=%H"
		before := f.agent(space, state)
		work := f.save(space, "r2")[0]
		f.equal(f.save(space, "r2")[0], work)
		f.equal(f.save(space, "r1")[0], first)
		f.equal(fmt.Sprint(work.FilesChanged, work.Insertions, work.Deletions, len(work.Others)), "5 4 2 3")

		f.ok(f.m.Remove("s"))
		_, exists := f.m.Lookup("s")
		f.equal(exists, false)
		f.equal(f.sh(f.fetched(src, "r1", first), "git log -1 --format=%s w"), "early")
		repo := f.fetched(src, "r2", work)
		f.equal(f.sh(repo, "git log -3 --format='%an: %s' w; git show w:a w:new w-side:a; git grep -h ^s $(git for-each-ref --format='%(refname)' 'refs/heads/w-stash*') | sort"),
			"Ada (agent): Save uncommitted work\nT: detached\nT: early\nedit\nnew\nside\ns1\ns2")
		f.equal(f.sh(repo, "git log -1 --format=%b w"), "Co-Authored-By: Bo <bo@test>")
		f.equal(f.sh(repo, "git apply --cached <<'END'\n"+f.diff("r2", worktree.DiffOptions{})+"END\ngit diff --cached w"), "")
		f.equal(f.agent(f.provision("s"), state), before)
	},
	"a peek shows what a save would, and leaves no trace": func(f fixture) {
		space := f.provision("s", at(f.source(sample)))
		for i, script := range []string{"true", "echo 1 > a; git commit -qam one; echo new > new", "echo 2 >> a; git add a; touch .git/index.lock"} {
			f.agent(space, script)
			traces := func() string { return f.fingerprint(space.Root) + f.fingerprint(f.data+"/saved") }
			before := traces()
			var soFar strings.Builder
			f.ok(f.m.Peek(f.Context(), "s", worktree.DiffOptions{}, &soFar))
			f.equal(traces(), before)
			f.save(space, fmt.Sprint("r", i))
			f.equal(soFar.String(), f.diff(fmt.Sprint("r", i), worktree.DiffOptions{}))
			f.equal(soFar.Len() > 0, i > 0)
		}
	},
	"a slow reader of work so far holds up no other": func(f fixture) {
		f.agent(f.provision("s", at(f.source(sample))), "seq 100000 > big")
		r, w := io.Pipe()
		go func() { w.CloseWithError(f.m.Peek(f.Context(), "s", worktree.DiffOptions{}, w)) }()
		_, err := r.Read(make([]byte, 1))
		f.ok(err)
		f.ok(f.m.Peek(f.Context(), "s", worktree.DiffOptions{}, io.Discard))
		_, err = io.Copy(io.Discard, r)
		f.ok(err)
	},
	"work is private to its space": func(f fixture) {
		src := f.source(sample)
		space := f.provision("s", at(src))
		f.agent(space, "echo private > a")
		head := f.save(space, "r")[0].Head
		f.equal(f.agent(f.provision("other", at(src)), "git cat-file -e "+head+" || echo missing"), "missing")
	},
	"deleted .git": func(f fixture) {
		space := f.provision("s", at(f.source(sample)))
		f.agent(space, "echo 1 > a; git commit -qam saved")
		f.save(space, "r1")
		f.agent(space, "echo 2 > a; rm -rf .git")
		f.save(space, "r2")
		f.equal(strings.Contains(f.diff("r2", worktree.DiffOptions{}), "\n+2\n"), true)
		f.equal(f.agent(f.provision("s"), "git log -1 --format=%s; git status --porcelain"), "saved\n M a")
	},
	"lost objects":  saves("echo x > a; git commit -qam x; rm -rf .git/objects/??; echo y > y", "git show w:a w:y", "x\ny"),
	"corrupt index": saves("echo x > a; git commit -qam x; echo y > y; echo junk > .git/index", "git show w~:a w:y", "x\ny"),
	"broken branch": saves(conflict+"rm -f .git/objects/$(git rev-parse side:a | sed 's|..|&/|')", "git log -1 --format=%s w", "mine"),
	"second init":   saves("rm -rf .git; git init -q; echo x > a", "git diff --name-only trunk w; git log -1 --format=%s w~", "a\nsecond"),
	"mid-merge":     saves(conflict+"git merge side || true", "git show w:a | grep -c '^[<=>]'; git show w-side:a", "3\nside"),
	"mid-rebase": saves(conflict+"echo held > d/b; git rebase --autostash side || true",
		"git show w-trunk:a $(git for-each-ref --format='%(refname):d/b' 'refs/heads/w-stash*')", "mine\nheld"),
	"nested repos": saves(`git init -q n; echo n > n/f; git init -q n/deep; echo deep > n/deep/f; echo key > n/.env
		git init -q added; (cd added; echo added > f; git add f; git commit -qm f); git add added 2>/dev/null`,
		"git diff --name-only trunk w", "added/f\nn/deep/f\nn/f"),
	"ignored but tracked": saves("echo forced > .env; git add -f .env; echo a >> .gitignore; echo x > a; echo junk > .git/info/exclude; touch junk",
		"git diff --name-only trunk w", ".env\n.gitignore\na"),
	"index flags": saves("git update-index --assume-unchanged a; git update-index --skip-worktree d/b run.sh; echo x > a; echo y > d/b; rm run.sh",
		"git diff --name-status trunk w", "M\ta\nM\td/b"),
	"hooks and filters": saves(`git config filter.f.clean 'echo filtered'; echo 'a filter=f' > .gitattributes; git config core.fsmonitor false
		printf '#!/bin/sh\nexit 1\n' > .git/hooks/pre-commit; chmod +x .git/hooks/*; echo raw > a`, "git show w:a", "raw"),
}
