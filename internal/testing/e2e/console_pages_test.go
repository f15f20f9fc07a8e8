package e2e

import (
	"fmt"
	"strings"
	"syscall"

	"github.com/chromedp/chromedp/kb"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (d dashboard) conversation() {
	d.press("gs")
	d.sees("h1", "Spaces") // The overview has a row with the same word.
	d.click("a.row", "webhooks")
	d.sees(".message table", "event lost")
	d.press("m/to")
	d.sees(".option", "/todo")
	d.press(kb.Tab + "Tell the partners" + kb.Enter)
	d.sees("aside li", "Tell the partners")
	d.press("@rev" + kb.Enter + "what do you think?" + kb.Enter)
	d.sees(".message", "@Reviewer what do you think?")
	d.sees(".message strong", "last")
	if l := d.wait(d.newestIn(d.log(d.done).SpaceID).ID); l.AgentName != "Reviewer" || l.RequestedBy != "ada" || !l.Delivered {
		d.t.Errorf("the message led to %+v", l)
	}
}

func (d dashboard) tickets() {
	d.visit("tickets")
	d.click("button", "New ticket")
	d.sees("dialog", "Title")
	d.press("Translate the receipts" + kb.Enter)
	d.sees(".ticket", "Translate the receipts")

	d.click("button", "New ticket")
	d.fill(map[string]string{"title": "Print them", "assignee": "Release", "body": "On paper"})
	d.click("dialog summary", "Waits for")
	d.click("dialog label", "Translate the receipts")
	d.click("dialog button", "Open the ticket")
	d.click(".ticket", "Release · after “Translate the receipts”")
	d.fill(map[string]string{"title": "Mail them", "assignee": ""})
	d.photograph("ticket")
	d.click("dialog button", "Save")
	d.click(".ticket:has(.sub)", "unassigned · after")
	d.fill(map[string]string{"status": "cancelled"})
	d.click("dialog button", "Save")
	d.sees(".ticket:has(.badge.quiet)", "Mail them")
	d.sees(".ticket .badge", "cancelled")
}

func (d dashboard) needs() {
	d.visit("")
	d.await(`document.title.startsWith("(5)")`)
	d.click(".need button", "Reissue them")
	d.mentions("the answer", d.results(d.question), "Reissue them")
	d.mentions("the transcript", textOf(d.events(d.question), run.EventDebug), "answered by ada: Reissue them")
	// The second half of a double click lands on the card that has moved up.
	d.await(element(".need button", "Approve") + `.dispatchEvent(new MouseEvent("click", {detail: 2})), true`)
	d.sees(".need", "in release: Publish the release branch")
	d.click(".need input", "")
	d.press("Not on a Friday" + kb.Enter)
	d.mentions("the denial", textOf(d.events(d.wait(d.push).ID), run.EventToolResult), "Not on a Friday")
	d.sees(".need", "incident")
	d.click(".need.hollow button", "Dismiss")
	d.await("!" + element(".need", "Plan the search index"))
	if sent := evaluate[int](d.tab, `{
		const [real, button] = [fetch, `+element(".need button", "Approve plan")+`];
		let sent = 0;
		window.fetch = (...request) => (sent++, real(...request));
		button.click(), button.click();
		window.fetch = real;
		sent
	}`); sent != 1 {
		d.t.Errorf("two quick clicks sent %d requests", sent)
	}
	d.sees(".block", "The plan is carried out.")
}

// approval is answered on the page of a run in another workspace, from which the switch leads back.
func (d dashboard) approval() {
	id := d.submit("Publish the release branch", "--workspace", "other")
	d.visit("runs/" + id)
	d.click(".need button", "Approve")
	d.sees(".block", "approved by ada")
	d.await(`(s => (s.selectedIndex = 0, s.dispatchEvent(new Event("change"))))(document.querySelector(".side select"))`)
	d.sees(".row", "Plan guest checkout")
}

func (d dashboard) runPage() {
	d.open(d.dispatch("ui", run.ShortID(d.done)))
	d.sees(".thinking", "tried once")
	d.sees(".branch", "List the callers")
	d.click("summary", "git commit")
	d.sees(".output", "1 file changed")
	d.click(".tab", "Prompt")
	d.sees("pre", "Retry failed webhooks")
	d.click(".tab", "Diff")
	d.sees(".line.added [data-token=keyword]", "const")
	d.photograph("diff")

	takeOver := d.command("dispatch", "takeover", "webhooks")
	takeOver.Stdin = strings.NewReader("echo 'Retries take 31 s.' > NOTES.md\n")
	d.must(takeOver)
	d.visit("runs/" + d.newestIn(d.log(d.done).SpaceID).ID)
	d.click(".tab", "Diff")
	d.sees(".note", "edits made by hand")
	d.sees(".line.added", "Retries take 31 s.")
	d.photograph("edits")

	d.visit("runs/" + d.empty)
	d.sees(".callout.hollow", "did not deliver")
	d.photograph("undelivered")
}

func (d dashboard) bulkRetry() {
	d.visit("runs?status=error")
	d.sees(".row", "Upgrade the image library")
	if rows := d.count(".row"); rows != 1 {
		d.t.Errorf("the filter left %d runs", rows)
	}
	d.click("button", "Retry failed")
	d.click("dialog button", "Retry 1 run")
	d.sees(".toast", "Retrying 1 run")
	d.wait(d.log(d.failed).RetriedAs)
	d.press("j" + kb.Enter)
	d.sees(".branch", "Retried by ada")
}

func (d dashboard) goals() {
	d.visit("goals")
	d.click("button", "Pause")
	d.wait(get[[]automation.Goal](d.world, "goals")[0].RunID)
	d.click("button", "Resume")
	d.sees("dialog", "Budget")
	d.await(`document.querySelector("[name=budget]").value = "12.5"`)
	d.click("dialog button", "Resume the goal")
	d.sees(".goal", "of $12.50")
	d.click("button", "Cancel")
	d.click("dialog button", "Cancel the goal")
	d.sees(".goal .badge", "cancelled")
}

func (d dashboard) proposal() {
	d.visit("spaces")
	d.click("button", "New space")
	d.sees("dialog", "Name")
	d.press("gift-cards" + kb.Tab + kb.Tab + "o")
	d.click("dialog button", "Open the space")
	d.sees(".byline", "orchestrate mode")
	d.press("mDivide the gift cards" + kb.Enter)
	d.click("button", "Approve, up to $3.00")
	d.sees(".ticket", "Issue the codes")
	d.visit("goals")
	d.sees(".goal:has(.badge.good)", "Sell gift cards")
}

// newRun also looks at the work of a run that has not ended, and goes on from one that has.
func (d dashboard) newRun() {
	d.visit("")
	d.click("button", "New run")
	d.sees("dialog", "Task")
	d.press("Draft the notes" + kb.Tab + kb.Tab + kb.Tab + "Rel" + kb.Tab + kb.Tab + kb.Tab + "high")
	d.fill(map[string]string{"fallbacks": "haiku"})
	d.click("dialog button", "Start the run")
	d.held("Draft the notes")
	d.click(".message a", "see the run")
	d.click(".tab", "Diff")
	d.sees(".note", "so far")
	d.sees(".file summary", "a b é.md")
	d.model.Release("notes")
	d.sees(".note", "Download the patch")
	d.sees(".byline", "Release in")
	d.sees("aside", "high effort")
	d.sees("aside", "anthropic/claude-haiku")
	d.photograph("run-with-fallbacks")
	d.press("mAnd what do you think?" + kb.Enter)
	d.sees(".block", "It reads well")
}

// secondTab has this tab hear of changes although the one that listened is frozen, and again once a later one has closed.
func (d dashboard) secondTab() {
	tickets := evaluate[string](d.tab, "location.origin") + "/#/tickets"
	hears := func(b tab, title string) {
		b.sees(".ticket", "Translate the receipts")
		d.dispatch("ticket", "new", title)
		b.sees(".ticket", title)
	}
	d.t.Cleanup(func() { hears(d.tab, "Close the books") })
	d.open("about:blank")
	frozen := d.another()
	frozen.open(tickets)
	hears(frozen, "Rotate the logs")
	frozen.live("frozen")
	d.open(tickets)
	hears(d.tab, "Renew the certificate")
	later := d.another()
	later.open(tickets)
	later.sees(".ticket", "Renew the certificate")
}

func (d dashboard) controlAcrossRestart() {
	id := d.submit("Profile the product page")
	d.open(d.dispatch("ui", id))
	d.sees(".block", "Measuring")
	d.signal(syscall.SIGTERM)
	d.sees(".offline", "The server is away")
	d.start()
	d.await("!" + element(".offline", ""))

	d.press("mLook at the images too" + kb.Enter)
	d.sees(".toast", "next step")
	d.click("button", "Pause")
	d.sees(".byline .badge", "pausing")
	d.model.Release("profile")
	d.sees(".byline .badge", "paused")
	d.click("button", "Resume")
	d.sees(".block", "Look at the images too")
	d.click("button", "Stop")
	d.click("dialog button", "Stop the run")
	d.sees(".callout", "Stopped by ada")
	d.sees(".block.end", "")
	d.sees(".events", fmt.Sprint(len(d.events(id)), " events"))
	d.click("button", "Retry")
	d.click("dialog button", "Retry now")
	d.sees(".branch[aria-current]", "Retried by ada")
}
