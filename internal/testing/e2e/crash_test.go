package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// gate is a shell command with a side effect, which then waits for openGate.
const gate = "echo gate >> effects; echo at the gate; until [ -e open ]; do sleep 0.1; done; echo through"

func (w *world) atGate(id string) run.Log {
	w.t.Helper()
	w.untilEvent(id, run.EventToolResult, "at the gate")
	return w.log(id)
}

func (w *world) openGate(l run.Log) {
	w.t.Helper()
	w.check(os.WriteFile(w.home.Path(filepath.Join("spaces", l.SpaceID, "work", "app", "open")), nil, 0o644))
}

// outage takes something down, calls meanwhile, and returns once all is ready again.
type outage func(w *world, meanwhile func())

func serverOutage(signal syscall.Signal) outage {
	return func(w *world, meanwhile func()) { w.signal(signal); meanwhile(); w.start() }
}

func temporalOutage(w *world, meanwhile func()) {
	if !w.killTemporal() {
		w.t.Fatal("Temporal was not running")
	}
	meanwhile()
}

func databaseOutage(w *world, meanwhile func()) {
	w.database.Kill()
	meanwhile()
	w.eventually("the server to miss its database", func() bool { return strings.Contains(w.serverLog(), "detached from an agent") })
	w.database.Start(w.t)
}

func upgrade(w *world, meanwhile func()) {
	w.dispatch("down")
	meanwhile()
	w.installAndStart("second")
}

// installAndStart replaces the programs in the world's own folder with files that differ, and starts the server from there.
func (w *world) installAndStart(version string) {
	bin := filepath.Join(w.dir, "bin")
	w.check(os.RemoveAll(bin))
	for _, name := range []string{"dispatch", "dispatchd", "dispatch-shim", "dispatch-agent"} {
		program, err := os.ReadFile(testenv.Program(w.t, name))
		w.check(err)
		// Another test's child could inherit a descriptor that this process writes through, and keep the file from running.
		w.must(w.command("install", "-D", w.write("download", string(program)+version), filepath.Join(bin, name)))
	}
	w.check(os.Symlink(testenv.Program(w.t, "dispatch-temporal"), filepath.Join(bin, "dispatch-temporal")))
	w.must(w.command(filepath.Join(bin, "dispatch"), "up"))
}

func outageScript(names ...string) string {
	script := "scenes:\n- {when: pass the gate, steps: [{shell: '" + gate + "'}, {text: Past the gate.}]}\n- {when: come after, steps: [{text: Came after.}]}\n"
	for _, name := range names {
		script += fmt.Sprintf("- {when: talk through %[1]s, steps: [{text: one two three, hold: %[1]s}]}\n", name)
	}
	return script
}

func TestOutagesOnSQLite(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: outageScript("kill", "stop", "temporal")})
	w.survive("kill", serverOutage(syscall.SIGKILL))
	w.survive("stop", serverOutage(syscall.SIGTERM))
	w.survive("temporal", temporalOutage)
	w.acceptWithoutTemporal(func() {})
	w.acceptWithoutTemporal(func() { w.signal(syscall.SIGKILL) })
}

func TestOutagesOnPostgres(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: outageScript("database"), postgres: true, provider: run.OpenAI})
	w.survive("database", databaseOutage)
	w.killBetweenSpawnAndRecord()
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: outageScript("upgrade"), unstarted: true})
	w.installAndStart("first")
	w.survive("upgrade", upgrade)
}

// survive puts a shell command, a model stream, a pending run and their followers through an outage.
func (w *world) survive(name string, strike outage) {
	attached := w.launch(w.command("dispatch", "run", "--json", "--space", name, "pass the gate"))
	var shell run.Log
	w.eventually("the attached run", func() bool {
		logs := get[[]run.Log](w, "runs")
		if len(logs) > 0 {
			shell = logs[0]
		}
		return shell.SpaceName == name
	})
	stream, pending := w.submit("talk through "+name), w.submit("come after", "--space", name)
	follower := w.command("dispatch", "events", "-f", "--json", stream)
	output := w.write(name+".jsonl", "")
	follower.Args = append([]string{"sh", "-c", `exec "$@" > "$0"`, output}, follower.Args...)
	follower.Path = testenv.Tool(w.t, "sh")
	followed := w.launch(follower)
	w.eventually("the follower's first word", func() bool { return len(filesHolding(output, `"text":"one`)) > 0 })
	before := []run.Log{w.atGate(shell.ID), w.log(stream)}

	strike(w, func() { w.openGate(shell); w.model.Release(name) })
	w.status()
	ready := time.Now()

	for i, want := range []string{"Past the gate.", "one two three"} {
		after := w.wait(before[i].ID)
		events := w.delivered(after)
		if after.ID != before[i].ID || after.PID != before[i].PID || countEvents(events, func(e run.Event) bool { return e.Code == run.CodeLaunch }) != 1 {
			w.t.Errorf("%s: run %s with pid %d ended as run %s with pid %d", name, before[i].ID, before[i].PID, after.ID, after.PID)
		}
		if text := textOf(events, run.EventText); text != want {
			w.t.Errorf("%s: the agent said %q, want %q", name, text, want)
		}
		w.t.Logf("%s: %q was said, and its run closed, %s after the server was ready", name, want, after.EndedAt.Sub(ready).Round(10*time.Millisecond))
	}
	w.delivered(w.wait(pending))
	w.expectEffects(shell.ID, "gate")
	w.sawEveryEvent(shell.ID, attached())
	o := followed()
	printed, err := os.ReadFile(output)
	w.check(err)
	o.stdout = string(printed)
	w.sawEveryEvent(stream, o)
}

func (w *world) expectEffects(id string, want ...string) {
	w.t.Helper()
	if got := strings.Fields(w.fetched(id, "effects")); !slices.Equal(got, want) {
		w.t.Errorf("the side effects are %q, want %q", got, want)
	}
}

func (w *world) sawEveryEvent(id string, o outcome) {
	w.t.Helper()
	var seen []run.Event
	for line := range strings.Lines(o.stdout) {
		var e run.Event
		w.check(json.Unmarshal([]byte(line), &e))
		seen = append(seen, e)
	}
	if o.status != 0 || !slices.EqualFunc(seen, w.events(id), func(a, b run.Event) bool { return a.Seq == b.Seq && a.Text == b.Text }) {
		w.t.Errorf("the follower did not print each event once and exit 0: %+v", o)
	}
}

// acceptWithoutTemporal has a request accepted while Temporal is frozen, calls next, and kills that Temporal.
func (w *world) acceptWithoutTemporal(next func()) {
	temporal, err := os.FindProcess(w.status().TemporalPID)
	w.check(err)
	defer temporal.Kill() //nolint:errcheck // it is dead unless the test failed
	w.check(temporal.Signal(syscall.SIGSTOP))
	id := w.submit("come after")
	if l := w.log(id); l.Status != run.Pending {
		w.t.Errorf("the run is %s without Temporal", l.Status)
	}
	next()
	w.check(temporal.Kill())
	if !w.home.Held() {
		w.start()
	}
	w.delivered(w.wait(id))
}

// killBetweenSpawnAndRecord locks the table that the record of a launch goes to, so that every server dies before it is made.
func (w *world) killBetweenSpawnAndRecord() {
	const name = "DISPATCH_DATABASE_URL="
	db, err := sql.Open("postgres", strings.TrimPrefix(w.env[slices.IndexFunc(w.env, func(pair string) bool { return strings.HasPrefix(pair, name) })], name))
	w.check(err)
	defer db.Close()
	lock, err := db.Begin()
	w.check(err)
	_, err = lock.Exec("LOCK TABLE events IN EXCLUSIVE MODE")
	w.check(err)

	// With no model named, an event about the default would come before the launch.
	id := w.submit("pass the gate", "--model=openai/gpt-5.5")
	agents := func() []int {
		return slices.DeleteFunc(processesOf(id), func(pid int) bool { return !isHarness(pid) })
	}
	w.eventually("the agent", func() bool { return len(agents()) > 0 })
	first := agents()
	for blocked := 1; blocked <= 3; blocked++ {
		w.eventually("the server to try to record the launch", func() bool {
			var waiting int
			w.check(db.QueryRow("SELECT count(*) FROM pg_locks WHERE NOT granted").Scan(&waiting))
			return waiting >= blocked
		})
		if l := w.log(id); l.PID != 0 {
			w.t.Fatalf("the launch was recorded: %+v", l)
		}
		w.restart(syscall.SIGKILL)
	}
	w.check(lock.Rollback())
	l := w.atGate(id)
	if now := agents(); len(now) != 1 || !slices.Equal(now, first) {
		w.t.Errorf("the agents were %v, and are %v", first, now)
	}
	w.openGate(l)
	w.wait(id)
	w.delivered(w.log(id))
	w.expectEffects(id, "gate")
}
