package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

const neededScript = `
scenes:
  - when: CASE-ask
    steps: [{calls: [{name: ask_user, arguments: {question: "Which one, <!channel>?"}}]}, {text: Thanks.}]
  - when: CASE-push
    steps: [{shell: "git push origin HEAD:topic"}, {text: Tried.}]
  - when: CASE-plan
    steps: [{calls: [{name: submit_plan, arguments: {goal: Ship it, steps: [{id: a, title: Write}]}}]}, {text: Planned.}]
  - when: CASE-nightly
    steps: [{shell: "cat README.md > seen"}, {text: Seen.}]
`

// standIn is a webhook's receiver. Its function waits for the next call, and returns its ntfy headers and its body.
func (w *world) standIn() (address string, next func() string) {
	calls := make(chan string, 20)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- r.Header.Get("X-Title") + " " + r.Header.Get("X-Click") + " " + string(body)
	}))
	w.t.Cleanup(receiver.Close)
	return receiver.URL + "/secret-path", func() string {
		w.eventually("a notification", func() bool { return len(calls) > 0 })
		return <-calls
	}
}

func TestPeopleAreToldWhenTheyAreNeeded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverKey: true, script: neededScript, serverEnv: []string{"DISPATCH_CONSOLE_URL=http://localhost:1"}})
	slackURL, slack := w.standIn()
	ntfyURL, ntfy := w.standIn()
	add := w.command("dispatch", "trigger", "add", "team", "--slack", "-")
	add.Stdin = strings.NewReader(slackURL + "\n")
	w.must(add)
	w.dispatch("trigger", "add", "phone", "--ntfy", ntfyURL, "--on", "questionasked,ApprovalRequested,PlanProposed", "--include-private")

	// Nobody is connected, and the run waits all the same. Its space is private, since its repo is not linked.
	for _, c := range []struct{ prompt, title, text string }{{"CASE-ask", "Question asked", "Which one, <!channel>?"}, {"CASE-push", "Approval requested", "git push"}} {
		id := w.submit(c.prompt, "--space", "secret-space")
		link := "http://localhost:1/#/runs/" + id
		w.mentions("ntfy's call", ntfy(), c.title, link, "Dev in secret-space: ", c.text)
		message := slack()
		w.mentions("Slack's call", message, c.title, link, "private space")
		if strings.Contains(message, "secret-space") || strings.Contains(message, "Which") {
			t.Errorf("Slack was told %s", message)
		}
		w.dispatch("deny", w.asked(id).ID)
		w.wait(id)
	}
	w.dispatch("space", "share", "secret-space")
	w.run("CASE-plan", "--space", "secret-space", "--mode", "plan")
	w.mentions("Slack's call", slack(), "Plan proposed", "Dev in secret-space: Ship it")
	if listed := w.dispatch("trigger", "ls", "--json"); strings.Contains(listed+w.serverLog(), "secret-path") {
		t.Errorf("the URL is in the log, or in %s", listed)
	}

	// Headless Chromium shows no notifications, so a class that records them stands in.
	b := w.newTab()
	b.open(w.dispatch("ui"))
	b.sees(".need", "Ship it")
	evaluate[bool](b, `window.raised = []; document.hasFocus = () => false; window.Notification = class {
		static permission = "granted";
		static requestPermission = async () => "granted";
		constructor(title, {body}) { raised.push(Object.assign(this, {text: title + ": " + body})) }
		close() { this.closed = true }
	}, true`)
	b.click("button", "Notify me")
	b.sees("button", "Notifications are on")
	id := w.submit("CASE-ask")
	b.await(`raised.length == 2 && raised[1].text.startsWith("Dev asks: Which one")`)
	w.dispatch("deny", w.asked(id).ID)
	b.await("raised[1].closed")

	b.visit("spaces/secret-space")
	b.click(".actions button", "Schedule")
	evaluate[bool](b, `(form => Object.entries({text: "Tidy up", kind: "cron", when: "0 9 1 1 *", timeZone: "Asia/Tokyo"})
		.forEach(([name, value]) => form.elements[name].value = value) ?? (form.elements.newSpace.checked = true))(document.querySelector("dialog form"))`)
	b.photograph("schedule")
	b.click("dialog button", "Schedule it")
	b.sees(".row", "0 9 1 1 * (Asia/Tokyo) · in a new space")
	b.photograph("follow-ups")
	if next := get[[]automation.FollowUp](w, "follow-ups")[0].NextAt.UTC(); next.Format("01-02 15:04") != "01-01 00:00" {
		t.Errorf("the follow-up is due at %v", next)
	}
}

func TestAScheduleStartsEachRunInANewSpace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: neededScript})
	pattern := w.run("CASE-nightly", "--space", "nightly")
	w.dispatch("policy", "set", "make deploy", "deny", "--space", "nightly")
	w.write("user/app/README.md", "newer\n")
	w.git(w.repo, "commit", "-qam", "Newer")
	w.git(w.repo, "checkout", "-qb", "elsewhere", "HEAD~")
	id := w.dispatch("followup", "add", "nightly", "CASE-nightly", "--every", "1s", "--time-zone", "Europe/Berlin", "--new-space")
	w.mentions("the list", w.dispatch("followup", "ls"), "every 1s in Europe/Berlin", "new, like nightly")
	var woken []run.Log
	w.eventually("two runs", func() bool {
		woken = only(get[[]run.Log](w, "runs"), func(l run.Log) bool { return l.WakeReason == run.WakeFollowUp && l.Closed() })
		return len(woken) >= 2
	})
	w.dispatch("followup", "rm", id)
	for _, l := range woken[:2] {
		space := get[run.Space](w, "spaces", l.SpaceID)
		if seen := w.fetched(l.ID, "seen"); seen != "newer" || space.ID == pattern.SpaceID || space.Turns != 1 || !space.Private {
			t.Errorf("a run saw %q in %+v", seen, space)
		}
		w.mentions("its rules", w.dispatch("policy", "ls", "--space", l.SpaceName), "make deploy")
	}
}
