package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const dailyScript = `
scenes:
  - when: CASE-hello
    steps: [{text: Hello.}]
  - when: CASE-costly
    steps: [{shell: 'echo "hello there" > a'}, {shell: "false", usage: {input: 130000, output: 2000}}, {text: Afforded.}]
  - when: CASE-plan
    steps: [{calls: [{name: submit_plan, arguments: {goal: Ship it, steps: [{id: a, title: Write}]}}]}, {text: Planned.}]
  - when: CASE-ask
    steps: [{calls: [{name: ask_user, arguments: {question: "Which one?"}}]}, {text: Thinking., hold: ask, shell: "true"}, {text: Never.}]
`

// daily is a console whose user has no terminal.
type daily struct{ tab }

func TestConsoleWithoutATerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: dailyScript})
	d := daily{w.newTab()}
	d.firstRun()
	d.failure()
	d.plan()
	d.question()
	d.longAbsence()
	d.costs()
	d.signOut()
}

// namesNoFlag checks that an element's text sends nobody to the command line's flags.
func (d daily) namesNoFlag(selector string) {
	d.t.Helper()
	if text := evaluate[string](d.tab, element(selector, "")+".innerText"); regexp.MustCompile(` --?[a-zA-Z]`).MatchString(text) {
		d.t.Errorf("the console names a flag: %s", text)
	}
}

func (d daily) firstRun() {
	keyless := d.command("dispatch", "ui")
	keyless.Env = only(keyless.Env, func(setting string) bool { return !strings.HasPrefix(setting, "ANTHROPIC_") })
	d.open(d.must(keyless))
	d.sees(".first-run", "dispatch credentials set")
	d.photograph("first-run")
	d.audit("the first run")
	d.click("button", "Start your first run")
	d.fill(map[string]string{"prompt": "CASE-hello", "repo": d.repo, "space": "main", "silence": "20m", "check": "true"})
	d.click("dialog button", "Start the run")
	d.sees(".problem", "no API key")
	d.namesNoFlag(".problem")

	// The draft outlives Esc, Back and a new session.
	d.press(kb.Escape)
	d.await(`!document.querySelector("dialog")`)
	d.open(d.dispatch("ui"))
	d.sees(".first-run", "Your keys reach")
	d.click("nav a", "Runs")
	d.sees("h1", "Runs")
	d.click("button", "New run")
	d.fill(map[string]string{"prompt": "/paln CASE-hello"})
	d.click("dialog button", "Start the run")
	d.sees(".problem", "There is no command /paln")
	d.fill(map[string]string{"prompt": `CASE-hello __init__.py C:\dir\_x`})
	d.await(`(history.back(), true)`)
	d.click("button", "Start your first run")
	d.click("dialog button", "Start the run")
	d.sees(".message", `__init__.py C:\dir\_x`)
	d.sees(".outcome", "delivered")
	if runs := get[[]run.Log](d.world, "runs"); len(runs) != 1 || runs[0].SpaceName != "main" {
		d.t.Errorf("the runs are %+v", runs)
	}
}

func (d daily) failure() {
	id := d.wait(d.submit("CASE-costly", "--space", "main", "--budget", "0.25")).ID
	d.press("mCASE-hello again" + kb.Enter)
	d.await(`document.querySelectorAll(".outcome .badge.good").length == 2`)
	d.sees(".outcome", "budget exceeded")
	d.namesNoFlag(".outcome .callout")
	d.photograph("outcomes")

	d.visit("runs/" + id)
	d.sees(".block.end", "")
	d.press(`/echo "hello`)
	d.sees(".events", "1 found")
	d.click(".remedies button", "Fork from the last good step")
	d.fill(map[string]string{"prompt": "CASE-hello", "attempts": "2"})
	d.photograph("fork")
	d.audit("the fork's dialog")
	d.click("dialog button", "Fork from here")
	d.sees(".byline", "2 of 2 delivered")

	d.visit("runs/" + id)
	d.click(".remedies button", "Raise the budget")
	d.await(`document.activeElement.name == "budget" && document.activeElement.value > 0.25`)
	d.photograph("retry")
	d.fill(map[string]string{"budget": "5"})
	d.click("dialog button", "Retry now")
	d.sees(".block", "Afforded.")
	d.visit("runs?status=retried")
	d.click(".row", "budget exceeded, retried")
	d.sees(".callout", "It was retried")
}

func (d daily) plan() {
	d.visit("spaces/main")
	d.sees("h1", "main")
	d.press("m/plan CASE-plan" + kb.Enter)
	d.sees(".outcome", "Ship it")
	d.sees(".heading .byline", "plan mode")
	d.await(`(menu => (menu.value = "chat", menu.dispatchEvent(new Event("change"))))(document.querySelector("[name=mode]"))`)
	d.sees(".heading .byline", "chat mode")
	d.press("CASE-hello meanwhile" + kb.Enter)
	d.await(`document.querySelectorAll(".outcome").length == 6`)
	d.visit("")
	d.click(".need button", "Discard")
	d.click("dialog button", "Discard the plan")
	d.await("!" + element(".need", "Ship it"))
}

func (d daily) question() {
	id := d.submit("CASE-ask")
	d.visit("runs/" + id)
	d.click(".need input", "")
	d.press("  " + kb.Enter)
	d.sees(".toast", "write an answer, or decline it")
	d.press("Ask Bob")
	d.click(".need button", "Decline")
	d.sees(".block", "declined by ada: Ask Bob")

	d.held("CASE-ask")
	d.click("button", "Pause")
	d.sees(".byline .badge", "pausing")
	d.model.Release("ask")
	d.sees(".byline .badge", "paused")
	d.click("button", "Stop")
	d.click("dialog button", "Stop the run")
	d.sees(".byline .badge", "stopped")
	d.sees(".block.end", "")
	if errors := textOf(d.events(id), run.EventError); strings.Contains(errors, "400") {
		d.t.Errorf("the stop shows as an error of the model: %s", errors)
	}
	d.press("mCASE-hello after all" + kb.Enter)
	d.sees(".block", "Hello.")
}

// longAbsence has more messages arrive at once than one page holds, in a space of another workspace.
func (d daily) longAbsence() {
	d.applyTeam("workspaces: [{name: default, agents: [{name: Dev}]}, {name: other, agents: [{name: Dev}]}]")
	spaceID := d.wait(d.submit("CASE-hello", "--workspace", "other")).SpaceID
	d.open(d.dispatch("ui"))
	d.sees("h1", "Overview")
	d.visit("spaces/" + spaceID)
	d.sees(".message", "Hello.")

	db, err := store.OpenSQLite(d.context(), d.home.Path("dispatch.db"))
	d.check(err)
	defer db.Close()
	d.check(db.Write(d.context(), func(tx *store.Tx) error {
		space, err := tx.Space(d.context(), spaceID)
		if err != nil {
			return err
		}
		for i := range 130 {
			message := run.Message{ID: fmt.Sprint("note-", i), Author: "bob", Text: fmt.Sprint("Note ", i)}
			if err := tx.AddMessage(d.context(), &space, message); err != nil {
				return err
			}
		}
		return nil
	}))
	d.await(`import("/console/api.js").then(api => api.emit("changed"))`)
	d.sees(".message", "Note 129")
	if shown := d.count(".message"); shown != 132 {
		d.t.Errorf("%d of 132 messages are shown", shown)
	}
}

// costs has more rows than the page lists, in the other workspace.
func (d daily) costs() {
	db, err := store.OpenSQLite(d.context(), d.home.Path("dispatch.db"))
	d.check(err)
	defer db.Close()
	spender, err := db.Run(d.context(), d.wait(d.submit("CASE-hello", "--workspace", "other")).ID)
	d.check(err)
	d.check(db.Write(d.context(), func(tx *store.Tx) error {
		for i := range 24 {
			spender.SpaceName = fmt.Sprint("space-", i)
			call := run.ModelCall{ID: spender.SpaceName, Model: spender.Model, Usage: run.Usage{CostMicros: 1e6}}
			if err := tx.PutCall(d.context(), spender, call); err != nil {
				return err
			}
		}
		return nil
	}))
	d.visit("costs?days=month")
	d.sees(".tile", "$24.")
	d.await(element(".row", "7 others") + `?.textContent.includes("$5.0")`)
}

func (d daily) signOut() {
	link := d.dispatch("ui")
	d.open(link)
	d.sees("h1", "Overview")
	d.open(link)
	d.sees(".toast", "That link has been used")
	d.click("button", "New run")
	d.fill(map[string]string{"prompt": "A private thought"})

	// The next user does not find it, although nobody signed out.
	d.open(d.as(d.dispatch("users", "add", "eve")).dispatch("ui"))
	d.sees(".user", "eve")
	if stored := evaluate[string](d.tab, "JSON.stringify([sessionStorage, localStorage])"); strings.Contains(stored, "private thought") {
		d.t.Errorf("the browser still has %s", stored)
	}

	d.click("button", "New run")
	d.fill(map[string]string{"prompt": "Eve's thought"})
	d.signal(syscall.SIGTERM)
	d.click("button", "Sign out")
	d.sees(".notice", "The server did not answer")
	if left := evaluate[[]string](d.tab, "[sessionStorage, localStorage].flatMap(Object.keys)"); len(left) > 0 {
		d.t.Errorf("the browser still has %q", left)
	}
	d.start()
}
