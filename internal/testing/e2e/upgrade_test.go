package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const upgradeScript = `
scenes:
  - when: CASE-first
    steps:
      - shell: echo committed > committed && git add committed && git commit -qm First && git branch side && echo loose > loose
      - {text: The first job is done.}
  - when: CASE-next
    steps: [{shell: "cat committed loose by-hand > gathered; git log --format=%s -1 side >> gathered"}]
  - when: CASE-history
    steps: [{shell: "git show HEAD:README.md > history 2>&1; cat left >> history"}]
  - when: CASE-left
    steps: [{shell: echo left > left}]
  - when: CASE-join
    steps: [{shell: cat left > joined}]
  - when: CASE-tick
    steps: [{text: Tick.}]
  - when: CASE-goal
    steps:
      - {text: Nearly there., hold: goal, calls: [{name: complete_goal, arguments: {summary: Reached}}]}
  - when: CASE-live
    steps:
      - {shell: '` + gate + `', timeoutSeconds: 900}
      - calls: [{name: create_ticket, arguments: {title: From the old agent}}]
      - {text: The live job is done.}
`

// oldData is what a release was made to write.
type oldData struct {
	// first is a finished run, with an edit after it. live is a run whose agent waits in a tool.
	first, live string
	// goal is active, with a segment that waits for the model.
	goal string
	// waitingTicket has no assignee, and depends on a ticket that is done.
	waitingTicket string
	memberToken   string
	// untouchedSpace is that of the ticket that is done.
	untouchedSpace string
	// answers holds, by route, what the API said about all that stands still.
	answers map[string]string
}

// TestUpgradeFromRelease has each release write data of every kind, and today's programs go on from it.
func TestUpgradeFromRelease(t *testing.T) {
	t.Parallel()
	for _, r := range releases {
		for _, database := range []string{"sqlite", "postgres"} {
			t.Run(fmt.Sprintf("format %d on %s", r.format, database), func(t *testing.T) {
				t.Parallel()
				upgradeFrom(newWorld(t, setup{script: upgradeScript, postgres: database == "postgres", unstarted: true}), r)
			})
		}
	}
}

func upgradeFrom(w *world, r release) {
	// Only the stored credential can pay for runs.
	w.env = append(w.env, "ANTHROPIC_API_KEY=")
	old := w.released(r)
	old.cli("up")
	data := writeEveryKind(old)
	backup := filepath.Join(w.dir, "backup.tar.gz")
	if !w.postgres {
		old.cli("backup", backup)
	}
	old.cli("space", "new", "ticking")
	ticking := old.cli("followup", "add", "ticking", "CASE-tick", "--every", "2s")
	agent := processesOf(data.live)
	old.cli("down")

	w.start()
	now := w.current()
	runs := len(now.ids("runs?limit=1000"))
	w.eventually("the old follow-up to come due", func() bool { return len(now.ids("runs?limit=1000")) > runs })
	now.cli("followup", "rm", ticking)
	data.expectUnchanged(now)
	data.expectAdopted(now, agent)
	w.model.Release("goal")
	data.expectWorkGoesOn(now, "upgraded")
	if w.postgres {
		return
	}

	now.cli("down")
	moved := w.at("moved")
	w.check(os.Rename(string(w.home), string(moved.home)))
	moved.start()
	if route := "runs/" + data.first + "/diff"; moved.current().answer(route) != data.answers[route] {
		w.t.Error("after a move of the data folder, old work differs")
	}
	// This space's tree is still as the release made it.
	next := moved.current().finish("CASE-history", "--space", data.untouchedSpace)
	if found := moved.current().fetchFile(next, "moved", "history"); found != "hello\nleft" {
		w.t.Errorf("after a move of the data folder, an old space's next run found %q", found)
	}
	moved.dispatch("down")

	restored := w.at("restored")
	restored.dispatch("restore", backup)
	restored.start()
	data.expectUnchanged(restored.current())
	data.expectWorkGoesOn(restored.current(), "restored")
	restored.dispatch("stop", data.live) // its recovery waits at the gate
}

func writeEveryKind(old programs) oldData {
	data := oldData{answers: map[string]string{}}
	old.cliWithInput(providerKey, "credentials", "set", "anthropic", "--base-url", old.modelURL)
	data.memberToken = old.cli("users", "add", "bob", "--full-name", "Bob Builder", "--email", "bob@example.com")
	old.cli("memory", "add", "The importer streams its input")
	old.cli("policy", "set", "terraform apply", "deny")
	old.cli("trigger", "add", "never", "--on", "OrchestrationEnded", "--prompt", "CASE-tick")

	data.first = old.finish("CASE-first")
	space := old.field("runs/"+data.first, "spaceId")
	old.cliWithInput("echo by hand > by-hand\nexit\n", "takeover", "--keep", space)
	old.cli("handback", space)
	followUp := old.cli("followup", "add", space, "CASE-tick", "--in", "99d")

	doneTicket := old.cli("ticket", "new", "Left", "--body", "CASE-left", "--assign", "Dev")
	data.waitingTicket = old.cli("ticket", "new", "Join", "--body", "CASE-join", "--after", doneTicket)
	old.awaitField("tickets/"+doneTicket, "status", "done")
	ticketRun := old.field("tickets/"+doneTicket, "runId")
	data.untouchedSpace = old.field("runs/"+ticketRun, "spaceId")

	old.cli("run", "--detach", "/goal CASE-goal")
	old.held("CASE-goal")
	data.goal = old.ids("goals")[0]
	data.live = old.cli("run", "--detach", "CASE-live")
	old.eventually("the live run to reach the gate", func() bool {
		return strings.Count(old.answer("runs/"+data.live+"/events?follow=false"), "at the gate") > 1 // its command, and then its output
	})

	for _, route := range []string{
		"runs/" + data.first, "runs/" + ticketRun, "runs/" + data.first + "/prompt", "spaces/" + space, "spaces/" + space + "/messages",
		"tickets/" + doneTicket, "tickets/" + data.waitingTicket, "credentials", "members", "memory", "triggers",
	} {
		data.answers[route] = old.answer(route)
	}
	for _, id := range []string{data.first, ticketRun} {
		for _, route := range []string{"runs/" + id + "/diff", "runs/" + id + "/events?follow=false"} {
			data.answers[route] = old.answer(route)
		}
	}
	data.answers["follow-ups"] = old.answer("follow-ups")
	old.mentions("the old data", data.answers["runs/"+data.first]+data.answers["follow-ups"], `"edits"`, followUp)
	return data
}

// expectUnchanged checks that the API still says all that it said. It may say more.
func (data oldData) expectUnchanged(now programs) {
	for route, old := range data.answers {
		current := now.answer(route)
		var before, after any = old, current
		if json.Valid([]byte(old)) {
			now.check(json.Unmarshal([]byte(old), &before))
			now.check(json.Unmarshal([]byte(current), &after))
		}
		for _, lost := range lostValues(route, before, after) {
			now.t.Error(lost)
		}
	}
	member := now.as(data.memberToken)
	now.mentions("the member's view", member.dispatch("memory", "ls"), "streams its input")
	member.refuses("not found", "diff", data.first) // the owner's space on a repo that is not linked
	now.mentions("the rules", now.cli("policy", "ls"), "terraform apply")
	now.mentions("the memory's search", now.cli("memory", "search", "importer"), "streams its input")
}

// expectAdopted lets the live run go on, and checks that the release's own shim and agent finish it.
func (data oldData) expectAdopted(now programs, agent []int) {
	if !slices.ContainsFunc(processesOf(data.live), func(pid int) bool { return slices.Contains(agent, pid) }) {
		now.t.Fatal("the old agent did not outlive the upgrade")
	}
	now.openGate(now.log(data.live))
	last := now.wait(data.live)
	now.delivered(last)
	if last.ID != data.live || last.Summary != "The live job is done." {
		now.t.Errorf("the live run ended as attempt %d: %s", last.Attempt, last.Summary)
	}
	if effects := now.fetchFile(data.live, "live", "effects"); effects != "gate" {
		now.t.Errorf("the tool's effects are %q, want one", effects)
	}
	now.mentions("the tickets", now.cli("ticket", "ls"), "From the old agent")
}

// expectWorkGoesOn fetches old work into branches named after label, and starts new work from it.
func (data oldData) expectWorkGoesOn(now programs, label string) {
	if loose := now.fetchFile(data.first, label+"-first", "loose"); loose != "loose" {
		now.t.Errorf("the old run's uncommitted file holds %q", loose)
	}
	next := now.finish("CASE-next", "--space", now.field("runs/"+data.first, "spaceId"))
	if gathered := now.fetchFile(next, label+"-next", "gathered"); gathered != "committed\nloose\nby hand\nFirst" {
		now.t.Errorf("the old space's next run found %q", gathered)
	}

	now.cli("ticket", "assign", data.waitingTicket, "Dev")
	now.awaitField("tickets/"+data.waitingTicket, "status", "done")
	if joined := now.fetchFile(now.field("tickets/"+data.waitingTicket, "runId"), label+"-join", "joined"); joined != "left" {
		now.t.Errorf("the ticket found %q of its dependency's work", joined)
	}

	now.awaitField("goals/"+data.goal, "status", "completed")
}
