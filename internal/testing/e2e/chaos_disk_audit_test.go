package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// auditReported checks the chains whose work has been reported as saved since the last call. It runs right after a fault,
// with the logs from just before it, so that nothing that happens later can hide a loss.
func (c *diskChaos) auditReported(before []run.Log) {
	for _, l := range before {
		if l.Closed() && l.NextRunID == "" && !c.audited[l.ID] {
			c.audited[l.ID] = true
			if now := c.log(l.ID); now.Verdict != l.Verdict {
				c.t.Errorf("run %s was reported as %s, and is now %s", l.ID, l.Outcome(), now.Outcome())
			}
			c.auditSaved(l, before)
		}
	}
}

// audit lets the dispatches end, and checks every one of them, whether or not it has been before.
func (c *diskChaos) audit() {
	logs := c.awaitAll()
	var chains int
	for _, id := range c.accepted {
		if !slices.ContainsFunc(logs, func(l run.Log) bool { return l.ID == id }) {
			c.t.Errorf("the accepted run %s is gone", id)
		}
	}
	for _, l := range logs {
		for _, violation := range violations(l, c.events(l.ID)) {
			c.t.Error(violation)
		}
		if l.NextRunID != "" {
			continue
		}
		chains++
		usedUp := l.Attempt >= run.MaxRecoveries && (l.ErrorFamily == run.ProcessLost || l.ErrorFamily == run.TransientUpstream)
		if !l.Delivered && !usedUp && !c.doomed[l.ChainID] {
			c.t.Errorf("run %s, attempt %d, ended as %s: %s", l.ID, l.Attempt, l.Outcome(), l.Summary)
		}
		c.auditSaved(l, logs)
	}
	c.t.Logf("%d dispatches and %d recoveries, under %v", chains, len(logs)-chains, c.injected)
}

// auditSaved fetches the work of a chain's last attempt into a new clone, and checks its files.
func (c *diskChaos) auditSaved(l run.Log, logs []run.Log) {
	if l.SaveError != "" || len(l.Repos) == 0 {
		if l.Delivered {
			c.t.Errorf("run %s was delivered, and its work is not saved: %s", l.ID, l.SaveError)
		}
		return
	}
	files := map[string]string{}
	if l.Repos[0].Changed() {
		var failure string
		if files, failure = c.changedFiles(l); failure != "" {
			c.t.Errorf("the work of run %s was reported as saved, and cannot be fetched: %s", l.ID, failure)
			return
		}
	}
	var touched []string
	for name := range files {
		if !strings.HasPrefix(name, "made-") {
			touched = append(touched, name)
		}
	}
	if len(touched) > 0 {
		c.t.Errorf("run %s (%s) saved changes to %d files that no agent touched, such as %s", l.ID, l.Outcome(), len(touched), touched[0])
	}
	if !l.Delivered {
		return
	}
	for _, name := range c.owedFiles(l, logs) {
		if files[name] != c.wholeBlob {
			c.t.Errorf("run %s was delivered, and its work has %s missing or cut short", l.ID, name)
		}
	}
}

// changedFiles fetches a run's work, and returns the blob of each file that it changes, or else what went wrong.
func (c *diskChaos) changedFiles(l run.Log) (blobs map[string]string, failure string) {
	clone := filepath.Join(c.dir, "audit")
	c.check(os.RemoveAll(clone))
	c.git(c.dir, "clone", "-q", "--shared", "--no-checkout", "--template=", c.sample, clone)
	if o := c.try("fetch", "-C", clone, "--edit", "0", l.ID); o.status != 0 {
		return nil, o.stderr
	}
	work := l.Repos[0]
	o := c.launch(c.command("git", "-C", clone, "diff-tree", "-r", work.Base, work.Head))()
	if o.status != 0 {
		return nil, fmt.Sprintf("what was fetched lacks its head, %s: %s", work.Head, o.stderr)
	}
	blobs = map[string]string{}
	for line := range strings.Lines(o.stdout) {
		fields := strings.Fields(line) // two modes, two blobs, a status and a name
		blobs[fields[5]] = fields[3]
	}
	return blobs, ""
}

var wroteFile = regexp.MustCompile(`(?m)^wrote (made-\S+)$`)

// owedFiles lists the files that the agents said they wrote, in a delivered chain and in those delivered before it in its space.
func (c *diskChaos) owedFiles(last run.Log, logs []run.Log) (names []string) {
	delivered := map[string]bool{}
	for _, l := range logs {
		if l.SpaceID == last.SpaceID && l.Delivered && !l.EndedAt.After(last.EndedAt) {
			delivered[l.ChainID] = true
		}
	}
	for _, l := range logs {
		if !delivered[l.ChainID] {
			continue
		}
		for _, found := range wroteFile.FindAllStringSubmatch(textOf(c.events(l.ID), run.EventToolResult), -1) {
			names = append(names, found[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
