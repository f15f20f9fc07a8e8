package e2e

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// audit lets the dispatches end, and checks every invariant.
func (c *chaos) audit() {
	c.eventually("every run to close", func() bool {
		time.Sleep(200 * time.Millisecond)
		return len(c.open()) == 0
	})
	logs, requests := c.runs(), requestsByRun(c.model.Requests())
	chains := map[string][]run.Log{}
	for _, l := range slices.Backward(logs) {
		chains[l.ChainID] = append(chains[l.ChainID], l)
	}
	for _, id := range c.accepted {
		if chains[id] == nil {
			c.t.Errorf("the accepted run %s is gone", id)
		}
	}
	var events int
	for _, chain := range chains {
		var all []run.Event
		for _, l := range chain {
			own := c.events(l.ID)
			c.auditRun(l, own)
			c.auditBills(l, own, requests[l.ID])
			all = append(all, own...)
		}
		c.auditWork(chain, all)
		events += len(all)
	}
	c.eventually("the last process of any run to end", func() bool { return !anyProcessNames(c.home.Path("runs")) })
	c.t.Logf("%d dispatches, %d recoveries, %d events and %d model calls, under %v",
		len(chains), len(logs)-len(chains), events, len(c.model.Requests()), c.injected)
}

// auditSteps checks that each step which added its line has a checkpoint of just that line.
func (c *chaos) auditSteps(l run.Log) {
	for _, step := range get[[]run.ToolStep](c.world, "runs", l.ID, "steps") {
		succeeded := step.EndSeq > 0 && !step.Failed
		if step.FilesChanged > 1 || step.Insertions > 1 || step.Deletions > 0 || (succeeded && step.Insertions != 1) {
			c.t.Errorf("run %s lost or doubled a checkpoint: %+v", l.ID, step)
		}
	}
}

func (c *chaos) auditRun(l run.Log, events []run.Event) {
	c.auditSteps(l)
	for _, violation := range violations(l, events) {
		c.t.Error(violation)
	}
	// An agent gives up a model call that five crashes in a row have cut, and is then recovered.
	excused := (l.ErrorFamily == run.ProcessLost && c.struck[l.ID]) || l.ErrorFamily == run.TransientUpstream
	if !l.Delivered && (!excused || (l.NextRunID == "" && l.Attempt < run.MaxRecoveries)) {
		c.t.Errorf("run %s, attempt %d, ended as %s: %s", l.ID, l.Attempt, l.Outcome(), l.Summary)
	}
	if launches := countEvents(events, func(e run.Event) bool { return e.Code == run.CodeLaunch }); launches != 1 {
		c.t.Errorf("run %s launched %d agents", l.ID, launches)
	}
	if left := processesOf(l.ID); len(left) > 0 {
		c.t.Errorf("run %s left the processes %v", l.ID, left)
	}
	if l.SaveError != "" || len(l.Repos) != 1 {
		c.t.Errorf("the work of run %s was not saved: %s", l.ID, l.SaveError)
	}
}

// auditBills matches a run's usage events with what the model served. A call that a crash cut off is billed by
// estimate, even if the model wrote its reply to the end, and so is one that was about to be sent.
func (c *chaos) auditBills(l run.Log, events []run.Event, requests []scripted.Request) {
	bills := countEvents(events, func(e run.Event) bool { return e.Type == run.EventUsage })
	estimates, unmatched := bills, 0
	for output := int64(chaosOutput); output <= chaosOutput+chaosSteps; output++ {
		var served, complete int
		for _, r := range requests {
			if r.Usage.Output == output {
				if served++; r.Complete {
					complete++
				}
			}
		}
		exact := countEvents(events, func(e run.Event) bool { return e.Type == run.EventUsage && e.Output == output })
		if exact > served {
			c.t.Errorf("run %s: step %d was served %d times and billed %d times", l.ID, output-chaosOutput, served, exact)
		}
		estimates, unmatched = estimates-exact, unmatched+max(0, complete-exact)
	}
	if unmatched > estimates {
		c.t.Errorf("run %s: %d finished model calls were not billed", l.ID, unmatched-estimates)
	}
	cuts := countEvents(events, func(e run.Event) bool { return e.Code == "retry" })
	if !l.Delivered {
		cuts++
	}
	if estimates > cuts {
		c.t.Errorf("run %s: %d calls were billed by estimate, and only %d were cut off", l.ID, estimates, cuts)
	}
}

// auditWork fetches a chain's work, and checks that each step took effect once, or was interrupted.
func (c *chaos) auditWork(chain []run.Log, events []run.Event) {
	last := chain[len(chain)-1]
	succeeded := countEvents(events, func(e run.Event) bool { return e.Type == run.EventToolResult && !e.Partial && !e.IsError })
	if succeeded == 0 && !last.Delivered {
		return
	}
	effects := strings.Fields(c.fetched(last.ID, "effects"))
	switch {
	case !slices.IsSorted(effects) || len(slices.Compact(slices.Clone(effects))) != len(effects):
		c.t.Errorf("chain %s repeated a side effect: %v", last.ChainID, effects)
	case len(effects) < succeeded || (last.Delivered && len(effects) < chaosSteps-last.Attempt):
		c.t.Errorf("chain %s lost work or doubled events: the side effects are %v after %d recoveries and %d tool results", last.ChainID, effects, last.Attempt, succeeded)
	case last.Delivered && succeeded < chaosSteps-last.Attempt:
		c.t.Errorf("chain %s lost events: %d tool results after %d recoveries", last.ChainID, succeeded, last.Attempt)
	}
}

func countEvents(events []run.Event, match func(run.Event) bool) (n int) {
	for _, e := range events {
		if match(e) {
			n++
		}
	}
	return n
}

var wakeContext = regexp.MustCompile(`(?m)^Run: (\S+)$`)

// requestsByRun sorts model requests by the last wake context in their conversation.
func requestsByRun(requests []scripted.Request) map[string][]scripted.Request {
	byRun := map[string][]scripted.Request{}
	for _, r := range requests {
		if found := wakeContext.FindAllStringSubmatch(strings.Join(r.UserTexts, "\n"), -1); found != nil {
			id := found[len(found)-1][1]
			byRun[id] = append(byRun[id], r)
		}
	}
	return byRun
}

// anyProcessNames reports whether some command line holds a path.
func anyProcessNames(path string) bool {
	entries, _ := os.ReadDir("/proc")
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		pid, err := strconv.Atoi(entry.Name())
		return err == nil && strings.Contains(commandLine(pid), path)
	})
}
