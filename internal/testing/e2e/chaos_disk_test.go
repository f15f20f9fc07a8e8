package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

// fillers are the ways in which an agent fills the disk. Each would write 1 GiB.
var fillers = map[string]string{
	"one file":     "head -c 1G /dev/zero > made-filler",
	"many files":   "mkdir made-filler; for i in $(seq 250); do head -c 4M /dev/urandom > made-filler/$i || break; done",
	"allocation":   "for i in $(seq 100); do fallocate -l ${i}0M made-filler; done",
	"home folder":  "head -c 1G /dev/zero > $HOME/filler",
	"deleted file": "exec 3> made-filler; rm made-filler; head -c 1G /dev/zero >&3",
}

// diskScript has each step of CASE-work write a file of its own, and say so. One step also commits.
func diskScript() string {
	write := func(step string) string {
		return fmt.Sprintf("f=made-$DISPATCH_MESSAGE_ID-%s; seq 1000 > $f && echo wrote $f", step)
	}
	script := fmt.Sprintf(`scenes:
- when: CASE-work
  steps:
  - {shell: '%s; sleep 0.2'}
  - {shell: '%s && git add $f && git commit -qm Work; sleep 0.2'}
  - {shell: '%s; sleep 0.2'}
  - {text: All steps are done., repeat: %d}
- when: CASE-sleep
  steps: [{shell: '%s; sleep 600', timeoutSeconds: 600}]
`, write("1"), write("2"), write("3"), 1+run.MaxRecoveries, write("first"))
	for name, filler := range fillers {
		script += fmt.Sprintf("- when: CASE-fill %s\n  steps: [{shell: '%s'}, {shell: '%s; sleep 600', timeoutSeconds: 600}]\n", name, write("first"), filler)
	}
	// A bystander keeps writing until it is steered to CASE-work.
	script += "- when: CASE-busy\n  steps:\n"
	for step := range 500 {
		script += fmt.Sprintf("  - {shell: 'f=made-busy-%d; seq 1000 > made-next && mv made-next $f && echo wrote $f; sleep 0.5'}\n", step)
	}
	return script
}

// diskChaos runs dispatches on a disk that fails.
type diskChaos struct {
	*loopDisk
	random   *rand.Rand
	faults   int
	injected map[string]int
	// sample is the repo, of whose files no agent touches any. wholeBlob is the git id of what each step writes.
	sample, wholeBlob string
	accepted          []string
	// doomed holds the chains that are not meant to deliver, and audited the runs that auditReported has seen.
	doomed, audited map[string]bool
}

func newDiskChaos(t *testing.T, size string, serverEnv ...string) *diskChaos {
	faults, seed := numberFromEnv(t, "DISPATCH_CHAOS_DISK_FAULTS", 2), numberFromEnv(t, "DISPATCH_CHAOS_SEED", uint64(rand.Uint32()))
	t.Logf("DISPATCH_CHAOS_SEED=%d DISPATCH_CHAOS_DISK_FAULTS=%d", seed, faults)
	c := &diskChaos{
		loopDisk: newLoopDisk(t, size, setup{script: diskScript(), serverKey: true, serverEnv: serverEnv}),
		random:   rand.New(rand.NewPCG(seed, 0)), faults: int(faults),
		injected: map[string]int{}, doomed: map[string]bool{}, audited: map[string]bool{},
	}
	files := map[string]string{}
	for i := range 50 {
		files[fmt.Sprintf("src/untouched-%d", i)] = strings.Repeat(fmt.Sprintln("a line of file", i), 20)
	}
	c.sample = c.newRepo("sample", files)
	c.wholeBlob = c.must(c.command("sh", "-c", "seq 1000 | git hash-object --stdin"))
	return c
}

// begin starts a run in a new space, or in the one given.
func (c *diskChaos) begin(prompt, spaceID string) string {
	flags := []string{"--repo", c.sample}
	if spaceID != "" {
		flags = []string{"--space", spaceID}
	}
	id := c.submit(prompt, flags...)
	c.accepted = append(c.accepted, id)
	return id
}

func (c *diskChaos) runs() []run.Log { return (&chaos{world: c.world}).runs() }

func (c *diskChaos) awaitAll() (logs []run.Log) {
	c.eventually("every run to close", func() bool {
		time.Sleep(100 * time.Millisecond)
		logs = c.runs()
		return !slices.ContainsFunc(logs, func(l run.Log) bool { return !l.Closed() })
	})
	return logs
}

// TestChaosPowerCuts cuts the power while trees are built, agents work, work is saved, and the last cut is being recovered from.
func TestChaosPowerCuts(t *testing.T) {
	t.Parallel()
	c := newDiskChaos(t, "1G")
	// A torn mirror can hide every other loss, so half of the trials begin with one that has reached the disk.
	if c.random.IntN(2) == 0 {
		c.wait(c.begin("CASE-work", ""))
		c.must(c.command("sync", "--file-system", string(c.home)))
	}
	for i := range c.faults {
		c.topUp()
		if i%5 == 4 { // a server flushes the disk when it stops, as it does at intervals
			c.restart(syscall.SIGTERM)
		}
		c.awaitMoment()
		before := c.runs()
		c.cutPower()
		c.injected["cut the power"]++
		c.auditReported(before)
	}
	c.audit()
}

// topUp starts a run in a new space and, unless many are open, one in the space that delivered last, whose tree a cut may have torn.
func (c *diskChaos) topUp() {
	logs := c.runs()
	open := slices.DeleteFunc(slices.Clone(logs), run.Log.Closed)
	c.begin("CASE-work", "")
	if i := slices.IndexFunc(logs, func(l run.Log) bool { return l.Delivered }); i >= 0 && len(open) < 2 {
		c.begin("CASE-work", logs[i].SpaceID)
	}
}

// awaitMoment waits for the time to cut. It goes by what the runs have reached, so that a slow machine meets the same cases.
// The first two cuts come just after a delivery and in the middle of the work, and the others are drawn by lot.
func (c *diskChaos) awaitMoment() {
	newest := c.accepted[len(c.accepted)-1]
	moment := c.injected["cut the power"]
	if moment >= 2 {
		moment = c.random.IntN(4)
	}
	reach := func(text string) {
		c.eventually(text, func() bool {
			return c.log(newest).Closed() || strings.Contains(textOf(c.events(newest), run.EventToolResult)+textOf(c.events(newest), run.EventText), text)
		})
	}
	switch moment {
	case 0:
		c.wait(newest)
	case 1:
		reach("wrote")
	case 2: // the save comes next
		reach("All steps are done.")
	}
	time.Sleep(time.Duration(c.random.IntN(200)) * time.Millisecond)
}

// TestChaosFullDisks fills the disk while runs work: in turn through an agent, and from outside.
func TestChaosFullDisks(t *testing.T) {
	t.Parallel()
	// The disk must run out before the run's own limit does.
	c := newDiskChaos(t, "512M", "DISPATCH_RUN_DISK=1T")
	names := slices.Sorted(maps.Keys(fillers))
	commands := []string{"stop", "space rm", "up"}
	firstName, firstCommand := c.random.IntN(len(names)), c.random.IntN(len(commands))
	for i := range c.faults {
		if i%2 == 0 {
			c.fillThroughAgent(names[(firstName+i/2)%len(names)])
		} else {
			c.fillFromOutside(commands[(firstCommand+i/2)%len(commands)])
		}
		c.eventually("the disk to have room again", func() bool {
			free, total, err := disk.Room(string(c.home))
			c.check(err)
			reserve, err := os.Stat(c.home.Path(disk.ReserveFile))
			return err == nil && uint64(reserve.Size()) == 2*disk.Floor(total) && free > total/3
		})
	}
	c.eventually("every save to be made good", func() bool {
		return !slices.ContainsFunc(c.awaitAll(), func(l run.Log) bool { return l.SaveError != "" && l.NextRunID == "" })
	})
	c.audit()
}

// beginBystander returns a run that is in the middle of its work.
func (c *diskChaos) beginBystander() string {
	id := c.begin("CASE-busy", "")
	c.eventually("the bystander to start", func() bool { return c.log(id).Status != run.Pending })
	return id
}

func (c *diskChaos) finishBystander(id string) {
	c.dispatch("steer", id, "CASE-work")
	c.wait(id)
}

// fillThroughAgent checks that the run which fills the disk is ended with its other work saved, and that another goes on meanwhile.
func (c *diskChaos) fillThroughAgent(name string) {
	c.injected["an agent fills: "+name]++
	bystander := c.beginBystander()
	filler := c.begin("CASE-fill "+name, "")
	c.doomed[filler] = true
	l := c.wait(filler)
	if l.ErrorCode != run.CodeDiskFull || l.Attempt != 0 || l.SaveError != "" {
		c.t.Fatalf("the run that filled the disk (%s) ended as %s, attempt %d: %s %s", name, l.Outcome(), l.Attempt, l.Summary, l.SaveError)
	}
	files, failure := c.changedFiles(l)
	if files["made-"+l.MessageID+"-first"] != c.wholeBlob {
		c.t.Errorf("the other work of the run that filled the disk (%s) was not saved: %s", name, failure)
	}
	c.finishBystander(bystander)
	c.dispatch("space", "rm", "--force", l.SpaceID)
}

// fillFromOutside checks that a command works on a disk that another program has filled to the last block, released reserve and all.
func (c *diskChaos) fillFromOutside(command string) {
	c.injected["filled from outside, then "+command]++
	sleeper := c.begin("CASE-sleep", "")
	c.doomed[sleeper] = true
	c.untilEvent(sleeper, run.EventToolResult, "wrote")
	spaceID := c.log(sleeper).SpaceID
	if command == "space rm" {
		c.dispatch("stop", sleeper)
		c.wait(sleeper)
	}
	bystander := c.beginBystander()
	time.Sleep(time.Duration(c.random.IntN(1000)) * time.Millisecond)

	filler := c.fill()
	time.Sleep(600 * time.Millisecond) // in which the server may release some of its reserve
	if command == "up" {
		c.signal(syscall.SIGKILL)
	}
	c.fill()
	switch command {
	case "space rm":
		c.dispatch("space", "rm", spaceID)
	case "up":
		c.dispatch("up")
		fallthrough
	case "stop":
		c.dispatch("stop", sleeper)
		if l := c.wait(sleeper); l.StoppedBy == "" {
			c.t.Errorf("a run that was stopped on a full disk ended as %s: %s", l.Outcome(), l.Summary)
		}
	}
	c.check(os.RemoveAll(filler))
	if command == "up" { // that server has no key
		c.dispatch("down")
		c.start()
	}
	c.finishBystander(bystander)
}
