package worktree_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// onOwnDisk returns a fixture whose data folder is on an ext4 image.
func onOwnDisk(t *testing.T) fixture {
	t.Parallel()
	return newFixture(t, mount(t, "ext4", "128M"), "copy")
}

// cutPower replaces the fixture's disk by what had reached it, with all names and sizes and none of the content that
// was still in memory, and opens the data folder again.
func (f *fixture) cutPower() {
	f.Helper()
	f.ok(f.m.Close())
	script := `cd "$0/.."; touch mnt/marker; sync mnt/marker; cp --sparse=always image copy; umount --lazy mnt; mv copy image; mount -o loop image mnt`
	sudo := ""
	if os.Getuid() != 0 {
		sudo = "sudo -n "
	}
	f.sh("/", "PATH=$PATH:/usr/sbin; "+sudo+"sh -ec '"+script+"' "+filepath.Dir(f.data))
	f.reopen()
}

func (f *fixture) reopen() {
	f.Helper()
	setup := f.m.Setup
	m, err := worktree.Open(f.data, "copy", f.box)
	f.ok(err)
	m.PoolSize, m.Setup = 0, setup
	f.m = m
	f.Cleanup(func() { f.ok(m.Close()) })
}

func (f fixture) powerCutNote() string {
	f.Helper()
	note, err := f.m.PowerCut(f.Context(), "s")
	f.ok(err)
	return note
}

func (f fixture) saveAfterCut(runID string) run.Work {
	f.Helper()
	works, err := f.m.Save(f.Context(), "s", runID, credit)
	f.ok(err)
	return works[0]
}

// flushAll lets the clock move past the files that exist, and flushes.
func (f fixture) flushAll() {
	time.Sleep(100 * time.Millisecond)
	f.ok(f.m.Flush(true))
}

const manyFiles = sample + `for i in $(seq 200); do echo "file $i" > d/f$i; done; git add .; git commit -qm many
`

func TestPowerCutInANewTree(t *testing.T) {
	f := onOwnDisk(t)
	src := f.repo(manyFiles + "echo mine > d/f1; rm d/f2; echo deps >> .git/info/exclude; mkdir deps; echo lib > deps/lib")
	space := f.provision("s", run.Source{Location: src, IncludeChanges: true, Carry: []string{"deps"}})
	f.agent(space, "echo whole > kept; sync kept; echo lost > torn; rm d/f3; git add torn; git commit -qm lost; echo session > $HOME/session")
	f.cutPower()
	f.equal(f.sh(space.Dir, "wc -c < d/f9"), 0)

	work := f.saveAfterCut("r")
	repo := f.fetched(src, "r", work)
	f.equal(f.sh(repo, "git diff --name-status trunk w; git show w:d/f1 w:kept"), "M\td/f1\nD\td/f2\nD\td/f3\nA\tkept\nA\ttorn\nmine\nwhole")
	f.equal(f.agent(f.provision("s"), "git fsck --no-dangling; git log --format=%s -1; cat deps/lib d/f9; ls $HOME"), "many\nlib\nfile 9")
	note := f.powerCutNote()
	f.equal(strings.Contains(note, `"app/torn"`) && strings.Contains(note, "refs/heads/trunk"), true)
	f.ok(f.m.AcknowledgePowerCut("s"))
	f.equal(f.powerCutNote(), "")
}

func TestPowerCutCostsOnlyWhatWasNotFlushed(t *testing.T) {
	f := onOwnDisk(t)
	src := f.repo(manyFiles)
	space := f.provision("s", at(src))
	f.agent(space, "echo 1 > a; git commit -qam early; git branch side; git stash -q $(echo 2 > a); echo mine > .env; : > d/f5")
	f.flushAll()
	f.agent(space, "rm d/f1; echo 3 > d/f1; git commit -qm late d/f1")
	f.cutPower()

	note := f.powerCutNote()
	f.equal(strings.Contains(note, `last saved: ["app/d/f1"]`), true)
	f.equal(f.agent(space, "git fsck --no-dangling; git log --format=%s -1 trunk; git log --format=%s -1 side; git stash list | wc -l; cat .env; git status --short"),
		"early\nearly\n1\nmine\n M d/f5")
}

func TestPowerCutAfterASave(t *testing.T) {
	f := onOwnDisk(t)
	src := f.repo(manyFiles)
	space := f.provision("s", at(src))
	f.agent(space, "echo new > new; git add new; git commit -qm new; echo draft > draft")
	saved := f.save(space, "r")[0]
	f.cutPower()

	f.equal(f.sh(f.fetched(src, "r", saved), "git show w:new w:draft w:d/f7"), "new\ndraft\nfile 7")
	f.equal(f.agent(f.provision("s"), "git fsck --no-dangling; git log --format=%s -1; git status --short; cat draft"), "new\n?? draft\ndraft")
	f.equal(f.saveAfterCut("r2").Head, saved.Head)
}

func TestNoPowerCutNoRepair(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), "copy")
	space := f.provision("s", at(f.repo(sample)))
	f.agent(space, ": > a")
	f.ok(f.m.Close())
	f.reopen()
	f.equal(f.powerCutNote(), "")

	// After a clean stop, a restart of the machine is no power cut either.
	f.ok(f.m.FlushForGood(false))
	f.ok(f.m.Close())
	var record map[string]any
	f.ok(json.Unmarshal([]byte(f.sh(f.data, "cat flush.json")), &record))
	record["epoch"] = "an earlier boot"
	data, _ := json.Marshal(record)
	f.ok(os.WriteFile(filepath.Join(f.data, "flush.json"), data, 0o600))
	f.reopen()
	f.equal(f.powerCutNote(), "")
	f.equal(f.agent(space, "git status --short"), " M a")
}

func TestTornSavedWorkIsRepairedAndLostWorkIsFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), "copy")
	src := f.repo(sample)
	space := f.provision("s", at(src))
	f.agent(space, "echo new > new; git add new; git commit -qm new")
	saved := f.save(space, "r")[0]
	const tear = `find saved/spaces/s/*.git mirrors/*/repo.git -type f ! -path '*/objects/pack/*' ! -path '*/objects/??/*' ! -path '*/views/*' | xargs truncate -s 0`
	audit := func() worktree.Audit {
		audit, err := f.m.AuditSaved(t.Context())
		f.ok(err)
		return audit
	}
	f.equal(audit(), worktree.Audit{Checked: 1})

	f.sh(f.data, tear)
	f.equal(audit(), worktree.Audit{Checked: 1, Repaired: []string{"s"}})
	f.sh(f.data, tear)
	f.ok(f.m.Close())
	f.reopen()
	f.equal(f.sh(f.fetched(src, "r", saved), "git show w:new"), "new")
	f.equal(f.agent(f.provision("another", at(src)), "cat a"), "one")

	f.sh(f.data, "rm -rf saved/spaces/s/*.git/objects/pack/* saved/spaces/s/*.git/objects/??")
	f.equal(audit(), worktree.Audit{Checked: 1, Damaged: []string{"s"}})
}
