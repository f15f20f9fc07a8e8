package gitgate

import "testing"

func TestFetchFollowsTheUpstream(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.agent.run(`git fetch; git rev-parse origin/main`)
	r.host.run(`cd src; for i in $(seq 30); do commit $i; git branch b$i; done; git tag -am one v1; git push -q ../up.git 'refs/*:refs/*'
		commit proposal; git push -q ../up.git HEAD:refs/pull/7/head`)
	r.agent.run(`git -c protocol.version=0 fetch; git rev-parse v1 origin/b30; git pull -q --ff-only origin main`)
	r.wantUpstream("main")
	r.host.run(`git -C up.git branch -D b1; git -C up.git branch b1/sub`)
	r.agent.run(`git fetch --prune; git rev-parse origin/b1/sub; git fetch origin pull/7/head; git reset -q --hard FETCH_HEAD`)
	r.wantUpstream("refs/pull/7/head")
	contains(t, r.agent.run(`git ls-remote --symref origin HEAD`), "ref: refs/heads/main")
	r.locked(func() {
		if r.gzips == 0 {
			t.Error("no request was compressed")
		}
	})
	r.wantCalls(0, 0)
}

func TestOriginBelongsToTheWorktreeAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.agent.run(`git worktree add -q ../linked; git -C ../linked fetch; git init -q inner; test -z "$(git -C inner remote)"`)
	r.host.fails(`grep -r ` + runToken + ` .`)
}

func TestLentObjectsAreNotCopied(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.run(`git clone -q --bare --depth 1 "file://$ROOT/src" shallow.git`)
	r.config.Objects = func(string) []string { return []string{r.path("shallow.git/objects"), r.path("src/.git/objects")} }
	r.start().agent.run(`git fetch`)
	contains(t, r.host.run(`git -C gate/*.git count-objects -v`), "count: 0", "in-pack: 0")

	// A commit that only the source has goes along, and is shown.
	r.agent.run(`cd "$ROOT/src"; commit unpublished; cd -; git pull -q "$ROOT/src" main; commit mine; git push`)
	r.wantUpstream("main")
	contains(t, r.last().String(), "adding 2 commits", "unpublished")
}

func TestShallowAndSHA256Upstreams(t *testing.T) {
	t.Parallel()
	for _, setup := range []string{
		`git clone -q --bare --depth 1 "file://$ROOT/src" up.git`,
		`git init -q -b main --object-format=sha256 new; cd new; commit one; git clone -q --bare . ../up.git`,
	} {
		r := newRig(t).start()
		r.host.run(`rm -rf up.git; ` + setup)
		r.agent.run(`git clone -q ` + r.url + ` "$ROOT/clone"; cd "$ROOT/clone"; commit more; git push; git fetch`)
		contains(t, r.host.run(`git -C up.git log -1 --format=%s`), "more")
	}
}
