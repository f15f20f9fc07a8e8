package e2e

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/client"
	"github.com/dispatch/dispatch/internal/home"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/scripted"
)

const fleetScript = `
scenes:
  - when: CASE-quick
    steps: [{text: Done at once.}]
  - when: CASE-write
    steps: [{shell: "echo $DISPATCH_RUN_ID >> tally"}, {text: Written.}]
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

// pair is two hosts of one service. Near is the one that always stays.
type pair struct {
	near, far *world
	upstream  string
}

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
		{"forty dispatches are spread", pair.spread},
		{"a run waits for room", pair.full},
		{"any host serves any run", pair.remote},
		{"a drained host's space moves on", pair.drained},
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

// host is another server, not yet started, with a data folder of its own and all else the same.
func (w *world) host(name string, env ...string) *world {
	h := w.in(w.t)
	h.dir, h.server = filepath.Join(w.dir, name), nil
	h.home = home.Dir(filepath.Join(h.dir, "data"))
	h.api = &client.Client{Home: h.home, User: "ada"}
	h.write("data/host", name)
	folder := []string{"DISPATCH_HOME=" + string(h.home)}
	h.env, h.serverEnv = slices.Concat(w.env, folder), slices.Concat(w.serverEnv, folder, env)
	w.t.Cleanup(h.end)
	return h
}

func (w *world) hostName() string {
	name, err := os.ReadFile(w.home.Path("host"))
	w.check(err)
	return strings.TrimSpace(string(name))
}

func (p pair) untilFarIs(state string) {
	p.near.t.Helper()
	p.near.eventually("the far host to be "+state, func() bool {
		return slices.ContainsFunc(strings.Split(p.near.dispatch("hosts"), "\n"), func(row string) bool {
			return strings.HasPrefix(strings.Join(strings.Fields(row), " "), "far "+state+" ")
		})
	})
}

// onFar has the spaces that start makes placed on the far host.
func (p pair) onFar(start func() (ids []string)) []string {
	w := p.near
	w.t.Helper()
	w.dispatch("hosts", "drain", w.hostName())
	defer w.dispatch("hosts", "undrain", w.hostName())
	ids := start()
	for _, id := range ids {
		w.eventually("a host", func() bool { l := w.log(id); return l.Host != "" || l.Closed() })
		if l := w.log(id); l.Host != "far" {
			w.t.Fatalf("the run is on the host %q: %s", l.Host, l.Summary)
		}
	}
	return ids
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
	for range 40 {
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
	w.mentions("what a member sees", p.far.as(w.dispatch("users", "add", "bob")).dispatch("ls"), run.ShortID(id))
	w.refuses("is on the host far", "takeover", "remote")
	w.dispatch("space", "rm", "remote")
	if w.dispatch("diff", id) != diff {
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
	p.untilFarIs("lost")
	w.dispatch("handback", "held")
	if l := w.run("CASE-write", "--space=held"); w.fetched(l.ID, "tally") != fmt.Sprint(held, "\n", l.ID) {
		w.t.Errorf("the idle space came back with %q", w.fetched(l.ID, "tally"))
	}
}

// line carries a host's connections to the database. While it is locked, nothing passes and nothing is closed.
type line struct{ sync.RWMutex }

// newLine returns the database's URL through it, which has a transaction that is cut off give up its locks soon.
func newLine(w *world) (*line, string) {
	const variable = "DISPATCH_DATABASE_URL="
	address, err := url.Parse(w.env[slices.IndexFunc(w.env, func(pair string) bool { return strings.HasPrefix(pair, variable) })][len(variable):])
	w.check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	w.t.Cleanup(func() { _ = listener.Close() })
	l := &line{}
	go func(database string) {
		for {
			host, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", database); err == nil {
				go l.carry(far, host)
				go l.carry(host, far)
			}
		}
	}(address.Host)
	address.Host, address.RawQuery = listener.Addr().String(), address.RawQuery+"&idle_in_transaction_session_timeout=8s"
	return l, address.String()
}

func (l *line) carry(to, from net.Conn) {
	_, _ = io.Copy(to, io.TeeReader(from, l)) // the host reports any failure
	_ = to.Close()
}

// Write waits while the line is locked.
func (l *line) Write(data []byte) (int, error) {
	l.RLock()
	defer l.RUnlock()
	return len(data), nil
}
