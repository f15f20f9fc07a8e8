package worktree_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

const withSubmodule = "mkdir ../lib; (cd ../lib; git init -q; echo lib > l; git add .; git commit -qm lib)\n" +
	sample + "git submodule -q add ../lib vendor/lib; git commit -qm sub\n"

var provisioning = scenarios{
	"isolated tree": func(f fixture) {
		src := f.source(sample + "echo dirty > a")
		space := f.provision("s", at(src))
		tree := space.Trees[0]
		f.equal([]string{tree.Name, tree.Path, tree.Location, tree.Base, tree.Branch}, []string{"app", space.Dir, src, f.sh(src, "git rev-parse HEAD"), "trunk"})
		f.equal(f.agent(space, "git status --porcelain -b; git config remote.origin.url || true; git tag; cat link; ./run.sh; test ! -e .env; echo x > a; git commit -qam x; git gc -q"),
			"## trunk\nv1\none\nhi")
		f.equal(f.agent(f.provision("other", at(src)), "cat a"), "one")

		f.agent(space, "touch .git/index.lock .git/refs/heads/trunk.lock Cargo.lock")
		f.equal(f.provision("s"), space)
		f.agent(space, "git add Cargo.lock; git commit -qm y")
	},
	"refs": func(f fixture) {
		src := f.source(sample + `git clone -q --bare . ../bare.git; git tag -am old old v1; git switch -qc topic; git commit -qm topic --allow-empty
			git update-ref refs/pull/7/head $(git commit-tree -m pull -p HEAD HEAD^{tree})
			git clone -qb trunk ../bare.git ../clone; git -C ../clone switch -qc feature v1
			git worktree add -q --detach ../linked; echo '* eol=crlf text' > ../linked/.gitattributes
			git -C ../linked add .gitattributes; git -C ../linked commit -qm detached`)
		for i, c := range []struct{ location, ref, want string }{
			{src, "HEAD", "topic topic 4"}, {src, "trunk", "trunk second 4"}, {src, "old", " first 4"}, {src, "refs/pull/7/head", " pull 4"},
			{src + "/../linked", "HEAD", " detached 5"}, {src + "/../clone", "", "trunk second 4"}, {src + "/../bare.git", "", "trunk second 4"},
			{"file://" + src, "", "topic topic 4"}, {"file://" + src, "old", " first 4"}, {"file://" + src, "refs/pull/7/head", " pull 4"},
			{"file://" + src, f.sh(src, "git -C ../linked rev-parse HEAD"), " detached 5"},
		} {
			space := f.provision(fmt.Sprint(i), run.Source{Location: c.location, Ref: c.ref})
			f.equal(f.agent(space, `echo "$(git branch --show-current) $(git log -1 --format=%s) $(wc -c < a)"; git status --porcelain; git commit -qm x --allow-empty`), c.want)
		}
	},
	"unusual sources": func(f fixture) {
		full := f.source(sample + "echo 3 > a; git commit -qam third; git config uploadpack.allowFilter true")
		for i, script := range []string{
			"git init -qb trunk", "git clone -q --depth 1 file://" + full + " .", "git clone -q --filter=blob:none file://" + full + " .",
			"export GIT_DEFAULT_HASH=sha256; " + sample,
		} {
			src, id := f.source(script), fmt.Sprint(i)
			space := f.provision(id, at(src))
			f.equal(f.save(space, "idle"+id)[0].Head, space.Trees[0].Base)
			f.agent(space, "echo c > c; git add c; git commit -qm c; git log >/dev/null; echo u > u")
			work := f.save(space, id)[0]
			f.equal(work.FilesChanged, 2)
			f.equal(f.sh(f.fetched(src, id, work), "git show w~:c w:u"), "c\nu")
			f.ok(f.m.Remove(id))
			f.equal(f.agent(f.provision(id), "git status --porcelain -b"), "## trunk\n?? u")
		}
	},
	"uncommitted changes": func(f fixture) {
		src := f.source(withSubmodule + `git mv a moved; rm -r d run.sh; ln -s vendor d; mkdir run.sh; echo in > run.sh/in
			echo new > 'né w'; echo edit > vendor/lib/l`)
		space := f.provision("s", run.Source{Location: src, Ref: "HEAD", IncludeChanges: true})
		list := "find . -name .git -prune -o ! -name .env -printf '%p %y\n' | LC_ALL=C sort; cat moved vendor/lib/l"
		f.equal(f.agent(space, list), f.sh(src, list))
	},
	"no repo and several": func(f fixture) {
		none := f.provision("none")
		f.equal(f.agent(none, "ls -A"), "")
		f.equal(len(f.save(none, "r0")), 0)

		space := f.provision("s", at(f.source(sample)), at(f.source(sample)))
		f.equal(f.agent(space, "ls; git -C app-2 mv a z; echo kept > app/a"), "app\napp-2")
		works := f.save(space, "r1")
		patch := f.diff("r1", worktree.DiffOptions{})
		f.equal(strings.Contains(patch, "rename from app-2/a\nrename to app-2/z\n"), true)
		f.equal(strings.HasPrefix(f.diff("r1", worktree.DiffOptions{Stat: true}), " app/a | 2 +-"), true)

		f.agent(space, "rm -rf app; ln -s app-2 app")
		f.equal(f.save(space, "r2"), works)
		f.equal(f.agent(f.provision("s"), "cat app/a"), "kept")
	},
	"submodule": func(f fixture) {
		src := f.source(withSubmodule)
		f.equal(f.agent(f.provision("url", at("file://"+src)), "cat vendor/lib/l"), "lib")
		space := f.provision("s", at(src))
		f.equal(f.agent(space, "cat vendor/lib/l; git status --porcelain; git submodule status | cut -c1; ! grep -rl "+filepath.Dir(src)+" ."), "lib\n ")
		f.equal(len(f.save(space, "r0")), 1)

		f.agent(space, "echo edit > vendor/lib/l")
		works := f.save(space, "r1")
		f.equal(works[1].Name+" "+works[1].Location, "app/vendor/lib "+src+"/vendor/lib")
		f.equal(f.sh(f.fetched(src+"/../lib", "r1", works[1]), "git show w:l"), "edit")
		f.equal(f.sh(f.fetched(src, "r1", works[0]), "git rev-parse w:vendor/lib"), works[1].Head)
		f.ok(f.m.Remove("s"))
		f.equal(f.agent(f.provision("s"), "git -C vendor/lib status --porcelain"), " M l")
	},
	"twenty at once": func(f fixture) {
		src := f.source(sample)
		var group errgroup.Group
		for i := range 22 {
			group.Go(func() error {
				_, err := f.m.Provision(f.Context(), fmt.Sprint(i%20), []run.Source{at(src)})
				return err
			})
		}
		f.ok(group.Wait())
		f.equal(f.sh(f.data, "cat spaces/*/work/app/a | wc -l; find spaces -path '*/refs/heads/*' ! -name trunk; ls mirrors/*/repo.git/objects/pack/*.pack | wc -l"), "20\n1")
	},
	"rewritten source": func(f fixture) {
		src := f.repo(sample)
		space := f.provision("s", at(src))
		f.agent(space, "echo work > a")
		f.save(space, "r")
		f.sh(src, "git tag -d v1; git checkout -q --orphan new; git rm -qrf .; echo n > n; git add n; git commit -qm new; git branch -M trunk; git reflog expire --expire=now --all; git gc -q --prune=now")
		f.equal(f.agent(f.provision("later", at(src)), "git status --porcelain; ls"), "n")
		f.sh(f.data, "git -C mirrors/*/repo.git gc -q --prune=now")
		f.ok(os.RemoveAll(src))
		f.ok(f.m.Remove("s"))
		f.equal(f.agent(f.provision("s"), "git fsck 2>/dev/null >&2; git log --format=%s; cat a"), "second\nfirst\nwork")
	},
}
