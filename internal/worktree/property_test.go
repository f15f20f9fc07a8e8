package worktree_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// oddNames are file names that trip up a careless reader of git's output. %d makes each unique.
var oddNames = []string{"f%d", "with space %d", "-dash%d", ":(glob)%d", "*%d", "new\nline%d", "quote\"%d", "tab\t%d", "bad\xff%d", "é%d", `back\slash%d`}

// oddMoves are what an agent may do. $F is a new file's name, and $M a new mark, which is that file's content and a commit's subject.
var oddMoves = []string{
	`echo $M > "$F"`,
	`echo $M > "$F"; commit "$F"`,
	`echo $M > "$F"; chmod 0 "$F"`,
	`mkdir $M; echo $M > "$M/$F"; chmod 0 $M`,
	`mkfifo "$F"`,
	`mkdir -p $M/git~1; echo $M > "$M/git~1/$F"`,
	`mkdir $M; echo '* working-tree-encoding=bogus' > $M/.gitattributes; echo $M > "$M/$F"`,
	`echo $M > .env.$M`,
	`echo $M ` + gatewayToken + ` > "$F"; commit "$F"`,
	`git init -q $M; echo $M > "$M/$F"`,
	`odd_zone $M`,
	`unsafe_commit .GIT $M; git commit -qm "after-$M"`,
	`git branch $M $(git commit-tree -p HEAD -m $M HEAD^{tree})`,
	`git tag -am $M $M $(git commit-tree -p HEAD -m $M HEAD^{tree})`,
	`git stash store -m $M $(git commit-tree -p HEAD -p HEAD~ -m $M HEAD^{tree})`,
	`git commit -q --amend --allow-empty --reset-author -m $M`,
	`git switch -q --detach; git commit -q --allow-empty -m $M`,
	`git rev-parse HEAD | tr 0-9 1-90 > .git/refs/heads/broken-$M`,
}

// TestEverythingIsFetchedOrNamed makes odd trees and histories at random, and fetches each of two saves into the same branch.
func TestEverythingIsFetchedOrNamed(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, t.TempDir(), "copy")
			random := rand.New(rand.NewPCG(seed, 0))
			src := f.repo(sample)
			space := f.provision("s", at(src))
			moves := slices.Clone(oddMoves)
			random.Shuffle(len(moves), func(i, j int) { moves[i], moves[j] = moves[j], moves[i] })
			for round := range 2 {
				script := handMade + `commit() { git --literal-pathspecs add -- "$1"; git commit -qm $M; }` + "\n"
				for i, move := range moves[round*8:][:8] {
					n := round*8 + i
					name := fmt.Sprintf(oddNames[random.IntN(len(oddNames))], n)
					script += fmt.Sprintf("M=m%d; F='./%s'; %s\n", n, name, move)
				}
				t.Log(script)
				f.agent(space, script)
				id := fmt.Sprint("r", round)
				work := f.saveOdd(space, id)
				_, err := f.fetch(src, id, work, "w")
				f.ok(err)

				f.checkFiles(f.agent(space, `find . -path ./.git -prune -o -name .git -prune -print0 -o -type d -perm 0 -prune -print0 -o ! -type d -print0`), space.Dir, src, work)
				subjects := f.agent(space, `git log --format=%s HEAD --tags --exclude='broken-*' --branches $(cut -d' ' -f2 .git/logs/refs/stash 2>/dev/null)`)
				fetched := strings.Split(f.sh(src, "git log --format=%s --all"), "\n")
				for subject := range strings.SplitSeq(subjects, "\n") {
					if !slices.Contains(fetched, subject) {
						t.Errorf("the commit %q was not fetched", subject)
					}
				}
				for _, ref := range strings.Fields(f.agent(space, "cd .git; find refs -name 'broken-*'")) {
					f.equal(strings.Contains(leftOut(work), ref+"=damaged"), true)
				}
				f.equal(f.sh(src, "git cat-file --batch-all-objects --batch | grep -ac -e dispatch-run- -e '100644 .GIT' || true"), 0)
			}
		})
	}
}

// checkFiles checks that each of the paths in tree, which end in NUL, is either the same on repo's branch w or named by work.
func (f fixture) checkFiles(paths, tree, repo string, work run.Work) {
	named := map[string]bool{}
	for _, o := range work.LeftOut.Items {
		named[strings.TrimSuffix(run.UnquotePath(o.Path), "/")] = true
	}
	script := "true\n"
	for path := range strings.SplitSeq(strings.TrimSuffix(paths, "\x00"), "\x00") {
		if path = strings.TrimPrefix(path, "./"); !named[path] && path != "link" {
			script += fmt.Sprintf("git cat-file blob 'w:%[1]s' | cmp -s - '%[2]s/%[1]s' || echo 'neither fetched nor named: %[1]s'\n", path, tree)
		}
	}
	f.equal(f.sh(repo, script), "")
}
