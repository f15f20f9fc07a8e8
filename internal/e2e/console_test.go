package e2e

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

//go:embed testdata/console.yaml
var consoleScript string

const consoleTeam = `
workspaces:
  - name: default
    repos: [{name: shop, location: %q}]
    agents:
      - {name: Dev, role: backend developer, monthlyBudget: 5}
      - {name: Billing, role: payments, monthlyBudget: 0.17}
      - {name: Release, role: release manager}
      - {name: Architect, role: plans the larger changes}
      - {name: Reviewer, role: code reviewer}
  - {name: other, agents: [{name: Dev}]}
`

// dashboard is a console that watches a team with a run in every state.
type dashboard struct {
	tab
	done, push, question, plan, empty, failed string
}

func newDashboard(t *testing.T) dashboard {
	elsewhere := mock(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("an agent's text loaded %s", r.URL) })
	w := newWorld(t, setup{script: strings.ReplaceAll(consoleScript, "ELSEWHERE", elsewhere)})
	w.repo = w.newRepo("shop", map[string]string{"webhook.go": "package shop\n\n// Deliver sends an event.\nfunc Deliver(send func() error) error {\n\treturn send()\n}\n"})
	w.applyTeam(consoleTeam, w.repo)
	d := dashboard{tab: w.newTab()}
	d.open(w.dispatch("ui"))
	d.sees("h1", "Overview")

	d.done = w.submit("Retry failed webhooks with backoff", "--space", "webhooks")
	d.plan = w.submit("Plan guest checkout", "--space", "guest-checkout", "--agent", "Architect", "--mode", "plan")
	d.empty = w.submit("Plan the search index", "--space", "search", "--agent", "Architect", "--mode", "plan")
	d.failed = w.submit("Upgrade the image library", "--space", "images", "--budget", "0.25")
	for _, id := range []string{d.done, d.plan, d.empty, d.failed} {
		w.wait(id)
	}
	w.submit("/goal Make the checkout tests pass --budget 10", "--space", "checkout")
	// No terminal is attached: these two wait only because the console is open.
	d.push = w.submit("Publish the release branch", "--space", "release", "--agent", "Release")
	w.asked(d.push)
	d.question = w.submit("Move invoices to the new tax rules", "--space", "tax", "--agent", "Billing")
	w.asked(d.question)
	w.held("Make the checkout tests pass")
	return d
}

func TestConsole(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	for _, step := range []struct {
		name  string
		check func(dashboard)
	}{
		{"conversation", dashboard.conversation}, {"tickets", dashboard.tickets}, {"every page on every screen", dashboard.screens}, {"what needs me", dashboard.needs},
		{"an approval", dashboard.approval}, {"a run", dashboard.runPage}, {"bulk retry", dashboard.bulkRetry}, {"goals", dashboard.goals}, {"a proposal", dashboard.proposal},
		{"markup stays text", dashboard.markup},
		{"a long transcript", dashboard.longTranscript}, {"guards", dashboard.guards},
	} {
		t.Run(step.name, func(t *testing.T) {
			sub := d
			sub.world = d.in(t)
			step.check(sub)
		})
	}
	d.controlAcrossRestart()
	d.member()
}

func (d dashboard) conversation() {
	d.press("gs")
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
	d.click(".ticket", "Translate the receipts")
	d.sees("dialog", "Status")
	d.await(`document.querySelector("[name=status]").value = "cancelled"`)
	d.click("dialog button", "Save")
	d.sees(".ticket .badge", "cancelled")
}

func (d dashboard) screens() {
	backgrounds := map[string]bool{}
	for _, screen := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "light", 375, 760}, {"dark", "dark", 1360, 860}, {"light", "light", 1360, 860}} {
		d.screen(screen.width, screen.height, screen.scheme)
		backgrounds[evaluate[string](d.tab, "getComputedStyle(document.body).backgroundColor")] = true
		for _, page := range [][4]string{
			{"overview", "", ".need", "git push"}, {"runs", "runs", ".row", "not delivered"}, {"run", "runs/" + d.done, ".block.end", "delivered"},
			{"space", "spaces/webhooks", ".message", "It reads well"}, {"goals", "goals", ".goal", "of $10.00"}, {"tickets", "tickets", ".ticket", "receipts"},
			{"costs", "costs", ".row", "checkout"},
		} {
			d.visit(page[1])
			d.sees(page[2], page[3])
			d.photograph(page[0] + "-" + screen.name)
			if evaluate[bool](d.tab, `[...document.querySelectorAll("html, main")].some(e => e.scrollWidth > e.clientWidth)`) {
				d.t.Errorf("the page %s is wider than the %s screen", page[0], screen.name)
			}
		}
	}
	if len(backgrounds) != 2 {
		d.t.Errorf("light and dark gave the backgrounds %v", backgrounds)
	}
}

func (d dashboard) needs() {
	d.visit("")
	d.await(`document.title.startsWith("(2)")`)
	d.click(".need button", "Reissue them")
	d.mentions("the answer", d.results(d.question), "Reissue them")
	d.click(".need input", "")
	d.press("Not on a Friday")
	d.click(".need button", "Deny")
	d.mentions("the denial", textOf(d.events(d.wait(d.push).ID), run.EventToolResult), "Not on a Friday")
	d.sees(".need", "incident")
	d.click(".need.hollow button", "Dismiss")
	d.await("!" + element(".need", "Plan the search index"))
	d.click(".need button", "Approve plan")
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
	d.await("window.open = address => location.assign(address)")
	d.click("button", "Workflow")
	d.await(`location.pathname.includes("/workflows/dispatch-` + d.done + `")`)

	d.open(d.dispatch("ui", d.empty))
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
	d.wait(get[[]run.Goal](d.world, "goals")[0].RunID)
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

func (d dashboard) markup() {
	d.visit("runs/" + d.submit("Quote the page <b>now</b>"))
	d.sees(".block.end", "delivered")
	d.click("summary", "iframe")
	d.sees(".output", "<iframe src=")
	d.mentions("the page", evaluate[string](d.tab, "document.body.innerText"), "<b>now</b>", "<script>", "<img src=", "[image: pixel]", "Fish & chips, 1 < 2, a &amp; b", "☑ ticked")
	if made := d.count(`main :is(script, img, iframe, b), .markdown a:not([href^="http"][rel~=noopener])`); made != 0 {
		d.t.Errorf("the text became %d elements", made)
	}
	if !evaluate[bool](d.tab, `try { document.createElement("p").innerHTML = "<b>"; false } catch { true }`) {
		d.t.Error("the browser would let a string become markup")
	}
}

func (d dashboard) longTranscript() {
	id := d.submit("Write at length")
	d.held("Write at length")
	var events []run.Event
	for i := range 10_000 {
		n := strconv.Itoa(i)
		events = append(events,
			run.Event{Type: run.EventThinking, Reply: n, Text: "Next."},
			run.Event{Type: run.EventText, Reply: n, Text: "This is "}, run.Event{Type: run.EventText, Reply: n, Text: "**step " + n + "**."},
			run.Event{Type: run.EventToolCall, ID: n, Name: "bash", Arguments: json.RawMessage(`{"command":"make test"}`)},
			run.Event{Type: run.EventToolResult, ID: n, Text: "ok"})
	}
	events = append(events, run.Event{Type: run.EventText, Reply: "cut", Text: "Broken off"}, run.Event{Type: run.EventViolation, Text: "example.com is not allowed"})
	db, err := store.OpenSQLite(d.context(), d.home.Path("dispatch.db"))
	d.check(err)
	defer db.Close()
	add := func(events ...run.Event) {
		d.check(db.Write(d.context(), func(tx *store.Tx) error { return tx.Append(d.context(), id, events...) }))
	}
	for batch := range slices.Chunk(events, 1000) {
		add(batch...)
	}

	began := time.Now()
	d.visit("runs/" + id)
	d.sees(".callout", "example.com is not allowed")
	d.t.Logf("%d events were shown after %s, in %d elements", len(events), time.Since(began), d.count("*"))
	if blocks := d.count(".block"); blocks > 200 {
		d.t.Errorf("the page holds %d blocks", blocks)
	}
	add(run.Event{Type: run.EventDebug, Voids: "cut", Text: "The reply is asked for again."})
	d.model.Release("length")
	d.sees(".block.end", "delivered")
	d.await("!" + element(".block", "Broken off"))
	d.click("button", "earlier")
	d.sees(".block", "step 9910.")
	d.click("button", "Start")
	d.sees(".block", "step 0.")
	d.press("/step 4321")
	d.sees(".events", "1 found")
	d.sees(".block", "step 4321.")
}

func (d dashboard) guards() {
	session := evaluate[string](d.tab, `localStorage.getItem("dispatch.session")`)
	announced, _ := d.home.Server()
	for _, c := range []struct {
		name, route, host, site, token string
		want                           int
	}{
		{"the session", "GET /v1/runs", "localhost", "same-origin", session, http.StatusOK},
		{"a changed session", "GET /v1/runs", "", "", session[:len(session)-8], http.StatusUnauthorized},
		{"the owner's secrets", "GET /v1/env", "", "", session, http.StatusForbidden},
		{"a renewal", "POST /v1/links", "", "", session, http.StatusForbidden},
		{"a foreign host", "GET /", "console.example.com", "", session, http.StatusForbidden},
		{"another site", "POST /v1/retries", "", "cross-site", session, http.StatusForbidden},
		{"another port", "POST /v1/retries", "", "same-site", session, http.StatusForbidden},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		request, err := http.NewRequestWithContext(d.context(), method, announced.URL+path, nil)
		d.check(err)
		request.Host, request.Header = c.host, http.Header{"Authorization": {"Bearer " + c.token}, "Sec-Fetch-Site": {c.site}}
		response, err := http.DefaultClient.Do(request)
		d.check(err)
		if d.check(response.Body.Close()); response.StatusCode != c.want {
			d.t.Errorf("%s gave %d, want %d", c.name, response.StatusCode, c.want)
		}
	}

	link := d.dispatch("ui")
	d.open(link)
	d.click("button", "Sign out")
	d.open(link)
	d.sees("h1", "not signed in")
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
	d.sees("button", "Resume")
	d.model.Release("profile")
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

func (d dashboard) member() {
	d.open(d.as(d.dispatch("users", "add", "eve", "--workspaces", "other")).dispatch("ui"))
	d.sees(".user", "eve")
	d.sees(".tile", "1 of 1")
	d.visit("runs/" + d.done)
	d.sees(".callout", "not found")
	d.dispatch("users", "rm", "eve")
	d.sees("h1", "not signed in")
}
