package worktree_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// stepMoves are what a step may do. $A and $B are random paths, and $N is the step's number.
var stepMoves = []string{
	`put "$A"`, `put "$A"`, `put "$A"; put "$B"`, `echo more >> a`, `rm -rf "$A"`, `rm -rf "${A%/*}"`, `chmod +x "$A"`, `mv "$A" "$B"`, `mv x z$N`,
	`ln -sfn a "$A"`, `ln a hard$N`, `rm -rf d; put d`, `rm -rf d; put d/again`, `mkdir -p empty/deeper`, `put empty/deeper/late`, `touch a`, `true`,
	`put ignored/file`, `put x/junk.log`, `git add -f ignored`, `echo x/ >> .gitignore`, `printf 'ignored/\n*.log\n' > .gitignore`,
	`git add -A; git commit -qm $N`, `git add -A; git commit -qm $N`, `git commit -q --amend -m again`, `git reset -q --hard HEAD~`, `git reset -q --soft HEAD~`,
	`git switch -qc topic$N`, `git switch -q --detach`, `git stash -qu`, `git stash pop -q`, `git clean -fdq`, `git tag t$N`, `git status`, `git gc -q`,
}

// stateOfTree prints HEAD, the refs, and the tree that git itself would make of the files.
const stateOfTree = `git rev-parse HEAD; git branch --show-current; git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/tags refs/stash
cp -p .git/index ~/index; export GIT_INDEX_FILE=~/index GIT_OBJECT_DIRECTORY=~/objects GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects
mkdir -p ~/objects; git add -A; git write-tree`

func TestEachCheckpointEqualsTheTreeAtItsStep(t *testing.T) {
	paths := []string{"a", "d/b", "d/new", "x/1", "x/y/2", "x/y/z/3", "with space/é", ":colon"}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, t.TempDir(), "copy")
			random := rand.New(rand.NewPCG(seed, 0))
			space := f.provision("s", at(f.repo(sample+`printf 'ignored/\n*.log\n' > .gitignore; git add .gitignore; git commit -qm ignore`)))
			var chain []run.CheckpointContent
			recorder := f.m.Record("s", nil, worktree.Credit{})
			defer func() { recorder.Close() }()

			var tree, script string
			for step := range 40 {
				if step > 0 {
					move := fmt.Sprintf("A=./%q B=./%q N=%d; %s", paths[random.IntN(len(paths))], paths[random.IntN(len(paths))], step, stepMoves[random.IntN(len(stepMoves))])
					script += move + "\n"
					f.agent(space, `put() { mkdir -p "$(dirname "$1")"; echo $N >> "$1"; }; (`+move+`) >/dev/null 2>&1 || true`)
				}
				if step == 20 {
					// The server restarts.
					recorder.Close()
					recorder = f.m.Record("s", chain, worktree.Credit{})
				}
				taken, changed, err := recorder.Take(f.Context(), false)
				f.ok(err)
				if changed {
					chain = append(chain, taken.Content)
					tree = taken.Trees["app"]
				}
				want := f.agent(space, stateOfTree)
				if !strings.HasSuffix(want, tree) {
					t.Fatalf("the checkpoint has the tree %s, and the files %s, after:\n%s", tree, want, script)
				}
				if step%8 == 7 {
					forked, err := f.m.StartFrom(func(context.Context) ([]run.CheckpointContent, error) { return chain, nil }).Provision(f.Context(), fmt.Sprint("fork", step), nil)
					f.ok(err)
					if got := f.agent(forked, stateOfTree); got != want {
						t.Fatalf("the fork has\n%s\nand the original\n%s\nafter:\n%s", got, want, script)
					}
				}
			}
		})
	}
}

func TestACheckpointMasksTokensAndTouchesNothing(t *testing.T) {
	f := newFixture(t, t.TempDir(), "copy")
	space := f.provision("s", at(f.repo(withSubmodule)))
	recorder := f.m.Record("s", nil, worktree.Credit{})
	defer recorder.Close()
	f.ok(f.m.NoteToken("s", "marker-token"))
	var chain []run.CheckpointContent
	for _, script := range []string{"true", "echo plain > a", "echo marker-token > a; echo KEY=1 > prod.env", "echo changed > vendor/lib/l"} {
		f.agent(space, script)
		before := f.fingerprint(space.Dir)
		taken, _, err := recorder.Take(f.Context(), false)
		f.ok(err)
		f.equal(f.fingerprint(space.Dir), before)
		chain = append(chain, taken.Content)
	}
	forked, err := f.m.StartFrom(func(context.Context) ([]run.CheckpointContent, error) { return chain, nil }).Provision(f.Context(), "fork", nil)
	f.ok(err)
	f.equal(f.agent(forked, "cat a vendor/lib/l; test ! -e prod.env"), "************\nchanged")
}
