package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

const fleetScript = `
scenes:
  - when: CASE-quick
    steps: [{text: Done at once.}]
  - when: CASE-write
    steps: [{shell: "echo $DISPATCH_RUN_ID >> tally"}, {text: Written.}]
  - when: CASE-large
    steps: [{shell: "for half in 1 2; do head -c 68000000 /dev/zero | tr '\\0' $half > large-$half; done"}]
  - when: CASE-fill
    steps: [{text: Taking up room., hold: fill}]
  - when: CASE-remote
    steps:
      - {shell: mkdir approved && echo granted > approved/file}
      - {text: About to be steered., hold: steer, shell: "true"}
  - when: CASE-steer
    steps: [{shell: echo ran > steered}, {text: I changed course.}]
  # An attempt that finds the files of the one before goes straight on. The first waits. Both then push.
  - when: CASE-long
    steps:
      - shell: >-
          if test -e draft; then echo recovered > outcome; git push origin HEAD:refs/heads/$DISPATCH_RUN_ID; else
          echo kept > committed && git add committed && git commit -qm Half && echo unfinished > draft &&
          until test -e go-on; do sleep 0.2; done; touch woke; git push origin HEAD:refs/heads/$DISPATCH_RUN_ID; fi
        timeoutSeconds: 600
      - {text: The long job is done.}
`

func TestFleet(t *testing.T) {
	t.Parallel()
	near := newWorld(t, setup{script: fleetScript, postgres: true, unstarted: true, serverEnv: []string{
		"DISPATCH_SECRET=shared by all", "DISPATCH_CAPACITY=3", "DISPATCH_HOST_GRACE=6s", "DISPATCH_SAVE_INTERVAL=1s", "DISPATCH_POOL=0",
	}})
	near.serverEnv = append(near.serverEnv, startCluster(near)...)
	line, databaseURL := newLine(near)
	upstream := near.withUpstream("origin")
	far := near.host("far", "DISPATCH_DATABASE_URL="+databaseURL, "HOME="+filepath.Join(near.dir, "far"))
	near.start()
	far.start()
	near.dispatch("policy", "set", "gitPush", "allow")
	cut := func() func() { line.Lock(); return line.Unlock }
	freeze := func() func() {
		_ = far.server.Process.Signal(syscall.SIGSTOP) // if that fails, no run moves
		return func() { _ = far.server.Process.Signal(syscall.SIGCONT) }
	}

	for _, step := range []struct {
		name string
		test func(pair)
	}{
		{"a host that does not fit is refused", pair.misfits},
		{"twenty dispatches are spread", pair.spread},
		{"a run waits for room", pair.full},
		{"any host serves any run", pair.remote},
		{"a drained host's space moves on", pair.drained},
		{"work that is too large stays on its host", pair.tooLarge},
		{"a repo goes to a host that can reach it", pair.outOfReach},
		{"a host that was cut off is fenced", func(p pair) { p.fenced(cut) }},
		{"a host that was frozen is fenced", func(p pair) { p.fenced(freeze) }},
		{"a lost host's runs are recovered", pair.lost},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.test(pair{near.in(t), far.in(t), upstream}) }) {
			return
		}
	}
}

func (p pair) misfits() {
	for want, setting := range map[string]string{"set DISPATCH_SECRET here": "DISPATCH_SECRET=its own", "uses another Temporal": "DISPATCH_TEMPORAL_ADDRESS="} {
		w := p.near.host("misfit", setting, "DISPATCH_TEMPORAL_API_KEY="+p.near.exports()["TEMPORAL_API_KEY"])
		server := w.command("dispatchd")
		server.Env = w.serverEnv
		if o := w.launch(server)(); o.status == 0 || !strings.Contains(o.stderr, want) {
			w.t.Errorf("with %s the server gave %+v", setting, o)
		}
	}
	if hosts := get[[]run.Host](p.far, "hosts"); len(hosts) != 2 {
		p.far.t.Errorf("the hosts are %+v", hosts)
	}
}

func (p pair) spread() {
	var ids []string
	for range 20 {
		ids = append(ids, p.near.submit("CASE-quick"))
	}
	count := map[string]int{}
	for _, id := range ids {
		l := p.far.wait(id)
		p.far.delivered(l)
		count[l.Host]++
	}
	if p.near.t.Log(count); len(count) != 2 {
		p.near.t.Errorf("the runs went to %v", count)
	}
}

func (p pair) full() {
	w := p.near
	var ids []string
	for range 6 {
		ids = append(ids, w.submit("CASE-fill"))
	}
	for _, id := range ids {
		w.untilEvent(id, run.EventText, "Taking")
	}
	last := w.submit("CASE-quick")
	l := w.until(last, "a reason to wait", func(l run.Log) bool { return l.WaitingFor != "" })
	if w.mentions("the run's page", p.far.dispatch("show", last), "room on the host", "takes 3 at once"); l.Status != run.Pending {
		w.t.Errorf("a run with no room is %s", l.Status)
	}
	if hosts := w.dispatch("hosts"); strings.Count(hosts, "3 of 3") != 2 {
		w.t.Errorf("the hosts are:\n%s", hosts)
	}
	w.model.Release("fill")
	for _, id := range append(ids, last) {
		w.delivered(w.wait(id))
	}
}

func (p pair) remote() {
	w := p.near
	w.dispatch("policy", "set", "mkdir", "prompt")
	id := p.onFar(func() []string { return []string{w.submit("CASE-remote", "--approvals=wait", "--space=remote")} })[0]
	followed := w.launch(w.command("dispatch", "events", "-f", id))
	w.grant(id, "mkdir")
	w.held("CASE-remote")
	w.dispatch("steer", id, "CASE-steer")
	w.untilEvent(id, run.EventText, "About")
	w.model.Release("steer")
	w.delivered(w.wait(id))
	if o := followed(); o.status != 0 || strings.TrimSpace(o.stdout) != p.far.dispatch("events", id) {
		w.t.Errorf("following through the other host gave %+v", o)
	}
	diff := w.dispatch("diff", id)
	if w.mentions("the diff", diff, "+granted", "+ran"); diff != p.far.dispatch("diff", id) || w.fetched(id, "steered") != "ran" {
		w.t.Error("the hosts disagree about the work")
	}
	if part := w.dispatch("diff", id, "--", "steered"); !strings.Contains(part, "+ran") || strings.Contains(part, "+granted") {
		w.t.Errorf("one path of the other host's work is:\n%s", part)
	}
	w.refuses("is on the host far", "sync", "remote")
	w.dispatch("space", "share", "remote")
	w.mentions("what a member sees", p.far.as(w.dispatch("users", "add", "bob")).dispatch("ls"), run.ShortID(id))
	w.refuses("is on the host far: run the command on that host", "takeover", "remote")
	takeOver := p.far.command("dispatch", "takeover", "remote")
	takeOver.Stdin = strings.NewReader("echo mine > steered\n")
	w.must(takeOver)
	w.dispatch("space", "rm", "remote")
	if w.dispatch("diff", "--edit=0", id) != diff || w.fetched(id, "steered") != "mine" {
		w.t.Error("the work went with the space")
	}
}

func (p pair) drained() {
	w := p.near
	ids := p.onFar(func() []string { return []string{w.submit("CASE-write", "--space=mover")} })
	next := func(host string) {
		w.t.Helper()
		l := w.run("CASE-write", "--space=mover")
		ids = append(ids, l.ID)
		if w.delivered(l); l.Host != host || w.fetched(l.ID, "tally") != strings.Join(ids, "\n") {
			w.t.Fatalf("a run for %s went to %s, and left %q", host, l.Host, w.fetched(l.ID, "tally"))
		}
	}
	next("far")
	w.dispatch("hosts", "drain", "far")
	p.untilFarIs("drained")
	next(w.hostName())
	w.dispatch("hosts", "undrain", "far")
	// The far host still has the folder as it was two runs ago, and must not use it.
	p.onFar(func() []string { next("far"); return nil })
}

func (p pair) tooLarge() {
	w := p.near
	id := p.onFar(func() []string { return []string{w.submit("CASE-large")} })[0]
	w.mentions("the events", textOf(w.delivered(w.wait(id)), run.EventDebug), "saved on the host far alone", "128 MiB")
	w.refuses("is on the host far alone: run the command on that host", "diff", id)
	w.mentions("the diff on that host", p.far.dispatch("diff", "--stat", id), "large")
}

// outOfReach names a repo by a URL that only one host's git settings lead to: first the far one's, and then the near one's.
func (p pair) outOfReach() {
	w := p.near
	address := "file://" + filepath.Join(w.dir, "alias", "app.git")
	lead := func(settings string) {
		w.git(w.dir, "config", "--file", settings, "url.file://"+p.upstream+".insteadOf", address)
	}
	farSettings := filepath.Join(p.far.dir, ".gitconfig")
	lead(farSettings)
	w.dispatch("hosts", "drain", "far")
	first := w.run("CASE-write", "--space=alias", "-C", address)
	w.dispatch("hosts", "undrain", "far")
	if w.delivered(first); first.Host != "far" {
		w.t.Fatalf("the run went to %s", first.Host)
	}
	w.mentions("the diff through a host that cannot reach the repo", w.dispatch("diff", first.ID), "+"+first.ID)

	w.check(os.Remove(farSettings))
	lead(filepath.Join(w.dir, "user", ".gitconfig"))
	w.dispatch("hosts", "drain", "far")
	second := w.run("CASE-write", "--space=alias", "-C", address)
	w.dispatch("hosts", "undrain", "far")
	if w.delivered(second); second.Host != w.hostName() {
		w.t.Fatalf("the run stayed on %s", second.Host)
	}
	w.mentions("the work", p.far.dispatch("diff", second.ID), "+"+first.ID, "+"+second.ID)
}
