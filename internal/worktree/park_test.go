//go:build linux

package worktree_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/sandbox"
)

// large makes a repo that is worth parking, with files that git converts and one whose name is not UTF-8.
const large = sample + `mkdir -p big/deep quiet/inner busy ro; head -c 9000000 /dev/zero > big/deep/zeros
for f in quiet/q quiet/inner/i ro/r busy/edited busy/forged busy/deleted busy/mode busy/linked busy/marked busy/same "$(printf 'busy/\377')"; do echo text > "$f"; done
echo line > dos.bat; echo line > unix.bat; echo '*.bat eol=crlf' > .gitattributes; echo out >> .gitignore; git add .; git commit -qm large
`

// messes changes a tree of large in many ways. The edit of busy/forged keeps its size and time, and git is told to overlook it.
const messes = `echo new > busy/edited; git commit -qam edit; echo stashed > a; git stash -q; echo staged > staged; git add staged
cp -p busy/forged ~/f; echo txet > busy/forged; touch -r ~/f busy/forged; git update-index --assume-unchanged busy/forged
rm busy/deleted; chmod 600 busy/mode; ln busy/linked twin; touch -d 2001-01-01 busy/same; echo line > unix.bat
mkdir -p out empty; echo built > out/o; echo secret > d/.env; chmod 555 ro; echo session > ~/session
`

func yes() (bool, error) { return true, nil }

func newParkingFixture(t *testing.T) fixture {
	t.Parallel()
	return newFixture(t, t.TempDir(), "copy")
}

// park saves and parks a space, and reports whether it is parked then.
func (f fixture) park(id string) bool {
	f.Helper()
	save := func() (bool, error) {
		_, err := f.m.Save(f.Context(), id, fmt.Sprint("before-parking-", time.Now().UnixNano()), credit)
		return err == nil, err
	}
	f.ok(f.m.Park(f.Context(), id, save, yes))
	return f.parked(id)
}

func (f fixture) parked(id string) bool {
	info, err := os.Stat(filepath.Join(f.m.Root(id), "work"))
	return err != nil || !info.IsDir()
}

// exactly describes the content, mode and time of all in a tree, apart from .git.
func (f fixture) exactly(dir string) string {
	f.Helper()
	var lines []string
	for line := range strings.Lines(f.fingerprint(dir)) {
		if !strings.Contains(line, "/.git/index ") {
			lines = append(lines, line)
		}
	}
	f.ok(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() != ".git" {
			lines = append(lines, fmt.Sprintln(path, info.ModTime().UnixNano()))
		}
		return err
	}))
	return strings.Join(lines, "")
}

func (f fixture) size(dir string) int64 {
	f.Helper()
	size, err := disk.Size(f.Context(), dir)
	f.ok(err)
	return size
}

func TestAParkedSpaceComesBackExactly(t *testing.T) {
	f := newParkingFixture(t)
	f.m.PoolSize = 1
	src := f.repo(large)
	space := f.provision("s", at(src))
	f.agent(space, messes)
	marked := filepath.Join(space.Dir, "busy/marked")
	f.ok(unix.Setxattr(marked, "user.note", []byte("kept"), 0))
	const state = "git status --porcelain --ignored; git stash list; git log --format=%s; cat ~/session"
	status := f.agent(space, state)
	saved := f.save(space, "r")[0]
	before := f.exactly(space.Dir)

	f.equal(f.park("s"), true)
	f.equal(f.size(space.Root) < 1<<20, true)
	f.equal(f.sh(space.Root, "grep -c 'dispatch space unpark s' work; cd parked/work/app; LC_ALL=C ls busy; ls -d big quiet 2>/dev/null || true"),
		"1\nedited\nforged\nlinked\nmarked")
	f.equal(f.save(space, "while-parked")[0].Head, saved.Head)
	f.equal(f.parked("s"), true)

	// The ready tree that brings the files back is at another commit by now.
	f.sh(src, "echo other > quiet/q; echo more > quiet/inner/more; git add .; git commit -qm moved")
	f.provision("newer", at(src))
	f.await("pool/*/*/tree/quiet/inner/more", 1)
	f.provision("s")
	f.equal(f.exactly(space.Dir), before)
	f.equal(f.agent(space, "git diff-files --name-only -- big quiet busy/same; stat -c %h twin"), 2)
	f.equal(f.agent(space, state+"; chmod 755 ro"), status)
	_, err := unix.Getxattr(marked, "user.note", nil)
	f.ok(err)
	f.equal(f.save(space, "r2")[0].Head, saved.Head)
	f.equal(f.agent(f.provision("next", at(src)), pristine+"cat busy/forged"), "## trunk\nmoved\nv1\ntext")
}

func TestParkingFollowsNoLinkOfAnAgent(t *testing.T) {
	f := newParkingFixture(t)
	src := f.source(large)
	space := f.provision("s", at(src))
	f.agent(space, "rm -r quiet a .git/index; ln -s "+src+"/quiet quiet; ln -s "+src+"/.git/index .git/index; mkfifo a")
	before := f.sh(space.Dir, "ls -lR")
	f.ok(f.m.Park(f.Context(), "s", yes, yes))
	f.equal(f.parked("s"), true)
	f.provision("s")
	f.equal(f.sh(space.Dir, "ls -lR"), before)
}

func TestParkingSurvivesACrashAtEachStep(t *testing.T) {
	// Each script turns a parked space into what a crash would have left. $WHOLE is a copy of the tree from before.
	crashes := map[string]string{
		"before the trees are moved": "rm work; rm -r parked/*; mkdir work; cp -a $WHOLE work/app",
		"before the list":            "rm work parked/list; rm -r parked/work/app; cp -a $WHOLE parked/work/app",
		"with some files out":        "rm work; cp -a $WHOLE/quiet parked/work/app",
		"with some files back":       "cp -r $WHOLE/big parked/work/app",
		"with an old list left":      "rm work; rm -r parked/work; mkdir work; cp -a $WHOLE work/app",
	}
	for name, crash := range crashes {
		t.Run(name, func(t *testing.T) {
			f := newParkingFixture(t)
			space := f.provision("s", at(f.source(large)))
			f.agent(space, "echo mine > a; echo built > out")
			before := f.exactly(space.Dir)
			whole := filepath.Join(t.TempDir(), "whole")
			f.sh("/", "cp -a "+space.Dir+" "+whole)
			f.equal(f.park("s"), true)
			f.ok(f.m.Close())
			f.sh(space.Root, "WHOLE="+whole+"; "+crash)
			f.reopen()

			f.provision("s")
			f.equal(f.exactly(space.Dir), before)
			f.agent(space, "rm -r quiet")
			f.equal(f.park("s"), true)
			f.equal(f.agent(f.provision("s"), "git status --porcelain"), " M a\n D quiet/inner/i\n D quiet/q")
		})
	}
}

func TestPowerCutAroundParking(t *testing.T) {
	for _, unparked := range []bool{false, true} {
		t.Run(fmt.Sprint("unparked=", unparked), func(t *testing.T) {
			f := onOwnDisk(t)
			space := f.provision("s", at(f.repo(large)))
			f.agent(space, "echo built > out")
			f.flushAll()
			f.agent(space, "echo mine > a")
			f.equal(f.park("s"), true)
			if unparked {
				f.provision("s")
			}
			f.cutPower()
			f.equal(f.agent(f.provision("s"), "git status --porcelain; cat a out quiet/q; wc -c < big/deep/zeros"), " M a\nmine\nbuilt\ntext\n9000000")
			f.equal(strings.Contains(f.powerCutNote(), "quiet"), false)
		})
	}
}

func TestASpaceInUseIsNotParked(t *testing.T) {
	f := newParkingFixture(t)
	space := f.provision("s", at(f.source(large)))

	shell := exec.CommandContext(f.Context(), "sleep", "600")
	shell.Dir = filepath.Join(space.Dir, "quiet")
	f.ok(shell.Start())
	f.equal(f.park("s"), false)
	f.ok(shell.Process.Kill())
	_ = shell.Wait()

	// This file is opened at the last moment.
	var edited *os.File
	f.ok(f.m.Park(f.Context(), "s", yes, func() (_ bool, err error) {
		edited, err = os.Open(filepath.Join(space.Dir, "a"))
		return true, err
	}))
	f.equal(f.parked("s"), false)
	f.ok(edited.Close())

	release, err := f.m.Unpark(f.Context(), "s")
	f.ok(err)
	f.equal(f.park("s"), false)
	release()

	no := func() (bool, error) { return false, nil }
	f.ok(errors.Join(f.m.Park(f.Context(), "s", no, yes), f.m.Park(f.Context(), "s", yes, no)))
	f.equal(f.parked("s"), false)
	f.equal(f.park("s"), true)

	f.provision("small", at(f.source(sample)))
	f.equal(f.park("small"), false)
}

func TestARunMayArriveDuringParking(t *testing.T) {
	f := newParkingFixture(t)
	space := f.provision("s", at(f.source(large)))
	before := f.exactly(space.Dir)
	for delay := time.Duration(0); delay < 100*time.Millisecond; delay += 10 * time.Millisecond {
		var arrival sync.WaitGroup
		var runErr error
		f.ok(f.m.Park(f.Context(), "s", yes, func() (bool, error) {
			arrival.Go(func() {
				time.Sleep(delay)
				_, runErr = f.m.Provision(f.Context(), "s", nil)
			})
			return true, nil
		}))
		arrival.Wait()
		f.ok(runErr)
		f.equal(f.exactly(space.Dir), before)
	}
}

func TestAParkedSpaceCanBeMovedRefreshedAndRemoved(t *testing.T) {
	f := newParkingFixture(t)
	src := f.source(large)
	for _, id := range []string{"moved", "refreshed", "removed"} {
		f.agent(f.provision(id, at(src)), "echo mine > a")
		f.equal(f.park(id), true)
	}
	f.ok(f.m.Close())
	f.ok(os.Rename(f.data, f.data+"-moved"))
	f.data += "-moved"
	var err error
	f.box, err = sandbox.Open(f.Context(), sandbox.Config{DataDir: f.data})
	f.ok(err)
	f.reopen()

	f.equal(f.agent(f.provision("moved"), "git status --porcelain; git log --format=%s -1"), " M a\nlarge")
	refreshed, err := f.m.Refresh(f.Context(), "refreshed", []run.Source{at(src)})
	f.ok(err)
	f.equal(f.agent(refreshed, pristine), "## trunk\nlarge\nv1")
	f.ok(f.m.RemoveIf(f.Context(), "removed", yes))
	f.equal(f.agent(f.provision("removed"), "cat a quiet/q"), "mine\ntext")
}

func TestWhenASpaceIsDueForParking(t *testing.T) {
	f := newParkingFixture(t)
	src := f.source(large)
	f.m.ParkAfter = time.Hour
	f.provision("s", at(src))
	f.equal(f.m.DueForParking(), "[]")
	f.m.ParkAfter = time.Nanosecond
	f.equal(f.m.DueForParking(), "[s]")
	f.equal(f.m.DueForParking(), "[]")

	// A space that has been wanted again gets an hour.
	f.equal(f.park("s"), true)
	f.provision("s")
	f.provision("visited", at(src))
	f.ok(f.m.Visit(f.Context(), "visited"))
	f.equal(f.m.DueForParking(), "[]")

	f.m.ParkAfter = 0
	f.provision("never", at(src))
	f.equal(f.m.DueForParking(), "[]")
}

func TestThePoolGrowsIntoTheRoomOfAParkedBurst(t *testing.T) {
	f := newParkingFixture(t)
	f.m.PoolSize = 1
	src := f.source(large)
	// The first two follow each other, and only the last three are at work together.
	for _, id := range []string{"first", "second"} {
		f.save(f.provision(id, at(src)), id)
	}
	var burst sync.WaitGroup
	failures := make([]error, 3)
	for i := range failures {
		burst.Go(func() { _, failures[i] = f.m.Provision(f.Context(), fmt.Sprint(i), []run.Source{at(src)}) })
	}
	burst.Wait()
	f.ok(errors.Join(failures...))
	f.await("pool/*/*", 1)

	for _, id := range []string{"first", "second", "0", "1", "2"} {
		f.equal(f.park(id), true)
	}
	f.await("pool/*/*", 3)
}
