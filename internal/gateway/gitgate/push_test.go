package gitgate

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestPermitSeesTheRealChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.agent.run(`commit "$(printf 'clear\033[2J screen')"; git push`)
	r.wantUpstream("main")
	contains(t, r.last().String(), "update branch main", "adding 1 commit", "clear\ufffd[2J screen (Ada)")

	r.agent.run(`git switch -qc topic; for i in $(seq 22); do commit "step $i"; done; git push -u origin HEAD; git rev-parse @{upstream}`)
	if u := r.last().Updates[0]; !u.Created || u.Forced || u.Total != 22 || len(u.Commits) != maxCommits || u.Commits[0].Subject != "step 22" {
		t.Errorf("got %+v", u)
	}
	r.agent.run(`git reset -q --hard HEAD~2; commit redo; git tag -am one v1; git push --atomic origin +topic v1 HEAD:refs/heads/spare`)
	r.wantUpstream("topic")
	contains(t, r.last().String(), "FORCE branch topic", "dropping 2 commits and adding 1", "create tag v1", "create branch spare")

	r.agent.run(`commit later; git tag -f v1; git push origin +v1`)
	contains(t, r.last().String(), "FORCE tag v1")
	r.agent.run(`git push origin :spare; test -z "$(git ls-remote origin spare)"`)
	contains(t, r.last().String(), "DELETE branch spare")
	r.wantCalls(5, 5)
}

func TestRefusedPushLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.deny("no approver is connected")
	id := r.agent.run(`commit secret; git rev-parse HEAD`)
	r.agent.fails(`git push`, "main -> main (no approver is connected)")
	key := r.last().Key()
	r.start().agent.fails(`git -c alias.sync=push sync origin +HEAD:main`, "no approver")
	if r.last().Key() != key {
		t.Error("the same push has another key after a restart")
	}
	r.agent.fails(`git push origin HEAD:refs/heads/other`, "no approver")
	if r.last().Key() == key {
		t.Error("another push has the same key")
	}
	r.wantCalls(3, 0)
	r.host.run(`for repo in up.git gate/*.git; do if git -C $repo cat-file -e ` + id + `; then exit 1; fi; done`)
}

func TestUpstreamHasTheLastWord(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.onPermit(func(ctx context.Context) error {
		return r.host.command(ctx, `cd src; commit rival; git push -q ../up.git main`).Run()
	})
	r.agent.fails(`commit mine; git push --force`, "changed in the upstream meanwhile")
	contains(t, r.host.run(`git -C up.git log -1 --format=%s`), "rival")

	r.onPermit(nil)
	r.host.run(`mkdir up.git/hooks; printf '#!/bin/sh\n[ $1 = refs/heads/good ] || { echo protected; exit 1; }' >up.git/hooks/update; chmod +x up.git/hooks/update`)
	r.agent.fails(`git push --atomic origin main:good main:bad`, "main -> good (atomic")
	r.host.fails(`git -C up.git rev-parse --verify good`)
	r.agent.fails(`git push origin main:good main:bad`, "[new branch]      main -> good", "main -> bad (hook declined)", "remote: protected")
	r.wantUpstream("good")
}

func TestLargePushFromShallowClone(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.agent.run(`git clone -q --depth 1 ` + r.url + ` "$ROOT/shallow"; cd "$ROOT/shallow"; head -c 3000000 /dev/urandom >big; git add big; commit big
		git push; test "$(git -C ../up.git rev-parse main:big)" = "$(git hash-object big)"`)
	r.wantCalls(1, 1)
}

func TestACommitWithAnOddTimeZoneCanBePushed(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.agent.run(`who='A <a@test> 1313584730 +051800'
		odd=$(printf 'tree %s\nparent %s\nauthor %s\ncommitter %s\n\nodd\n' $(git write-tree) $(git rev-parse HEAD) "$who" "$who" |
			git hash-object -t commit -w --literally --stdin)
		git reset -q $odd; git push; test "$(git -C "$ROOT/up.git" rev-parse main)" = $odd`)
	r.wantCalls(1, 1)
}

func TestEmptyUpstream(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.agent.run(`rm -rf "$ROOT/up.git"; git init -q --bare "$ROOT/up.git"; git ls-remote origin; git fetch; git push`)
	r.wantUpstream("main")
}

func TestBranchNamedLikeAnID(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.agent.run(`commit next; git -C "$ROOT/up.git" update-ref "refs/heads/$(git rev-parse HEAD)" main~1; git push origin HEAD:refs/heads/new`)
	r.wantUpstream("new")
}

func (r *rig) post(body string) *http.Response {
	t := r.host.t
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url+"/"+receivePack, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+runToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

var zero = strings.Repeat("0", 40)

func TestBadPushesAreNeverPutToPermit(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.agent.fails(`tree=$(printf '040000 tree %s\t.git\n' $(git rev-parse HEAD:) | git mktree)
		bad=$(git commit-tree -p HEAD -m bad $tree)
		git push origin $bad:refs/heads/bad`, "damaged objects")
	head := r.agent.run(`git rev-parse HEAD`)
	emptyPack := r.agent.run(`git pack-objects -q --stdout </dev/null`)
	remove := packet(head + " " + zero + " refs/heads/main")
	for want, body := range map[string]string{
		"not in git's protocol":       "hello",
		"valid name":                  packet(zero+" "+head+" refs/heads/*") + flushPacket,
		"has changed in the upstream": packet(zero+" "+head+" refs/heads/main") + flushPacket,
		"each ref once":               remove + remove + flushPacket,
		"push fewer":                  strings.Repeat(remove, maxUpdates+1) + flushPacket,
		"cannot read the commits":     packet(zero+" "+strings.Repeat("1", 40)+" refs/heads/x") + flushPacket + emptyPack,
	} {
		response := r.post(body)
		answer, err := io.ReadAll(response.Body)
		if closeErr := response.Body.Close(); err != nil || closeErr != nil {
			t.Fatal(err, closeErr)
		}
		contains(t, string(answer), want)
	}
	r.wantCalls(0, 0)
}

func TestWaitingPushIsKeptAliveUntilItsClientLeaves(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	waiting, left := make(chan struct{}), make(chan struct{})
	r.onPermit(func(ctx context.Context) error {
		close(waiting)
		<-ctx.Done()
		close(left)
		return ctx.Err()
	})
	head := r.agent.run(`git fetch -q; git rev-parse HEAD`)
	response := r.post(packet(head+" "+zero+" refs/heads/main\x00 report-status side-band-64k") + flushPacket)
	<-waiting
	r.agent.run(`git fetch`)
	want := strings.Repeat(packet(dataBand), 2)
	if got, err := bufio.NewReader(response.Body).Peek(len(want)); string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
	if err := response.Body.Close(); err != nil {
		t.Fatal(err)
	}
	<-left
	r.wantCalls(1, 0)
}
