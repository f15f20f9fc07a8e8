package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// long starts runs on the far host, and returns once their work so far has been shared.
func (p pair) long(n int) []string {
	w := p.near
	ids := p.onFar(func() (ids []string) {
		for range n {
			ids = append(ids, w.submit("CASE-long"))
		}
		return ids
	})
	for _, id := range ids {
		w.until(id, "a save of both files", func(l run.Log) bool { return len(l.Repos) == 1 && l.Repos[0].FilesChanged == 2 })
		w.mentions("the work so far, through the other host", w.dispatch("diff", id), "+kept", "+unfinished")
	}
	return ids
}

// recovered checks that a run was lost with the far host, and went on with its work on the near one.
func (p pair) recovered(id string) run.Log {
	w := p.near
	w.t.Helper()
	l, lost := w.wait(id), w.log(id)
	if w.delivered(l); l.Attempt != 1 || l.Host != w.hostName() || lost.ErrorFamily != run.ProcessLost {
		w.t.Fatalf("attempt %d ended on %s, and the first as %s: %s", l.Attempt, l.Host, lost.Outcome(), lost.Summary)
	}
	for _, violation := range violations(lost, w.events(id)) {
		w.t.Error(violation)
	}
	w.mentions("the work", w.dispatch("diff", id), "+kept", "+unfinished", "+recovered")
	w.mentions("the commits", w.git(w.treeOf(l.ID), "log", "--format=%s"), "Half")
	w.mentions("the push", w.git(p.upstream, "log", "--format=%s", l.ID), "Half")
	return l
}

func (p pair) fenced(isolate func() (undo func())) {
	w := p.near
	id := p.long(1)[0]
	oldTree := p.far.treeOf(id)

	undo := sync.OnceFunc(isolate())
	defer undo()
	w.check(os.WriteFile(filepath.Join(oldTree, "go-on"), nil, 0o600))
	l := p.recovered(id)
	events, diff := w.dispatch("events", id), w.dispatch("diff", id)
	w.eventually("the old agent to push", func() bool { _, err := os.Stat(filepath.Join(oldTree, "woke")); return err == nil })
	if len(processesOf(id)) == 0 {
		w.t.Fatal("the old agent has gone before its host is back")
	}

	undo()
	p.untilFarIs("up")
	w.eventually("the old agent's end", func() bool { return len(processesOf(id)) == 0 })
	if calls := slices.DeleteFunc(w.exchanges(id), func(r scripted.Request) bool { return r.Side || strings.Contains(string(r.Body), l.ID) }); len(calls) != 1 {
		w.t.Errorf("the old agent called its model %d times", len(calls))
	}
	if w.git(p.upstream, "branch", "--list", id) != "" || p.far.dispatch("events", id) != events || p.far.dispatch("diff", id) != diff {
		w.t.Error("the old agent has pushed, or changed its run's events or work")
	}
	if next := p.far.run("CASE-quick", "--space="+l.SpaceName); next.Host != w.hostName() {
		w.t.Errorf("the space went back to %s", next.Host)
	}
}

func (p pair) lost() {
	w := p.near
	held := p.onFar(func() []string { return []string{w.submit("CASE-write", "--space=held")} })[0]
	w.wait(held)
	_, err := client.Post[run.Space](w.context(), p.far.api, client.Route(nil, "spaces", "held", "take-over"), struct{}{})
	w.check(err)
	w.refuses("is on the host far", "handback", "held")
	ids := p.long(2)

	p.far.signal(syscall.SIGKILL)
	p.far.killAgents()
	w.check(os.Rename(string(p.far.home), string(p.far.home)+".gone"))
	for _, id := range ids {
		p.recovered(id)
	}
	w.replay("host-lost", w.log(ids[0]))
	p.untilFarIs("lost")
	w.mentions("the hand-back", w.try("handback", "held").stderr, "Handed back", "may be missing")
	if l := w.run("CASE-write", "--space=held"); w.fetched(l.ID, "tally") != fmt.Sprint(held, "\n", l.ID) {
		w.t.Errorf("the idle space came back with %q", w.fetched(l.ID, "tally"))
	}
}
