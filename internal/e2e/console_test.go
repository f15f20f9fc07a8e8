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
      - {name: Billing, role: payments}
      - {name: Release, role: release manager}
      - {name: Architect, role: plans the larger changes}
      - {name: Reviewer, role: code reviewer}
  - {name: other, agents: [{name: Dev}]}
`

// fleet is a console that watches a team with a run in every state.
type fleet struct {
	tab
	done, push, question, plan, empty, failed string
}

func newFleet(t *testing.T) fleet {
	elsewhere := mock(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("an agent's text loaded %s", r.URL) })
	w := newWorld(t, setup{script: strings.ReplaceAll(consoleScript, "ELSEWHERE", elsewhere)})
	w.repo = w.newRepo("shop", map[string]string{"webhook.go": "package shop\n\n// Deliver sends an event.\nfunc Deliver(send func() error) error {\n\treturn send()\n}\n"})
	w.applyTeam(consoleTeam, w.repo)
	f := fleet{tab: w.newTab()}
	f.open(w.dispatch("ui"))
	f.sees("h1", "Overview")

	f.done = w.submit("Retry failed webhooks with backoff", "--space", "webhooks")
	f.plan = w.submit("Plan guest checkout", "--space", "guest-checkout", "--agent", "Architect", "--mode", "plan")
	f.empty = w.submit("Plan the search index", "--space", "search", "--agent", "Architect", "--mode", "plan")
	f.failed = w.submit("Upgrade the image library", "--space", "images")
	for _, id := range []string{f.done, f.plan, f.empty, f.failed} {
		w.wait(id)
	}
	w.submit("/goal Make the checkout tests pass --budget 10", "--space", "checkout")
	// No terminal is attached: these two wait only because the console is open.
	f.push = w.submit("Publish the release branch", "--space", "release", "--agent", "Release")
	w.asked(f.push)
	f.question = w.submit("Move invoices to the new tax rules", "--space", "tax", "--agent", "Billing")
	w.asked(f.question)
	w.held("Make the checkout tests pass")
	return f
}

func TestConsole(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	for _, step := range []struct {
		name  string
		check func(fleet)
	}{
		{"conversation", fleet.conversation}, {"tickets", fleet.tickets}, {"every page on every screen", fleet.screens}, {"what needs me", fleet.needs},
		{"a run", fleet.runPage}, {"bulk retry", fleet.bulkRetry}, {"goals", fleet.goals}, {"markup stays text", fleet.markup},
		{"a long transcript", fleet.longTranscript}, {"guards", fleet.guards},
	} {
		t.Run(step.name, func(t *testing.T) {
			sub := f
			sub.world = f.in(t)
			step.check(sub)
		})
	}
	f.controlAcrossRestart()
	f.member()
}

func (f fleet) conversation() {
	f.press("gs")
	f.click("a.row", "webhooks")
	f.sees(".message table", "event lost")
	f.press("m/to")
	f.sees(".option", "/todo")
	f.press(kb.Tab + "Tell the partners" + kb.Enter)
	f.sees("aside li", "Tell the partners")
	f.press("@rev" + kb.Enter + "what do you think?" + kb.Enter)
	f.sees(".message", "@Reviewer what do you think?")
	f.sees(".message strong", "last")
	if l := f.wait(f.newestIn(f.log(f.done).SpaceID).ID); l.AgentName != "Reviewer" || l.RequestedBy != "ada" || !l.Delivered {
		f.t.Errorf("the message led to %+v", l)
	}
}

func (f fleet) tickets() {
	f.visit("tickets")
	f.click("button", "New ticket")
	f.sees("dialog", "Title")
	f.press("Translate the receipts" + kb.Enter)
	f.click(".ticket", "Translate the receipts")
	f.sees("dialog", "Status")
	f.await(`document.querySelector("[name=status]").value = "cancelled"`)
	f.click("dialog button", "Save")
	f.sees(".ticket .badge", "cancelled")
}

func (f fleet) screens() {
	backgrounds := map[string]bool{}
	for _, screen := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "light", 375, 760}, {"dark", "dark", 1360, 860}, {"light", "light", 1360, 860}} {
		f.screen(screen.width, screen.height, screen.scheme)
		backgrounds[evaluate[string](f.tab, "getComputedStyle(document.body).backgroundColor")] = true
		for _, page := range [][4]string{
			{"overview", "", ".need", "git push"}, {"runs", "runs", ".row", "not delivered"}, {"run", "runs/" + f.done, ".block.end", "delivered"},
			{"space", "spaces/webhooks", ".message", "It reads well"}, {"goals", "goals", ".goal", "of $10.00"}, {"tickets", "tickets", ".ticket", "receipts"},
			{"costs", "costs", ".row", "checkout"},
		} {
			f.visit(page[1])
			f.sees(page[2], page[3])
			f.photograph(page[0] + "-" + screen.name)
			if evaluate[bool](f.tab, `[...document.querySelectorAll("html, main")].some(e => e.scrollWidth > e.clientWidth)`) {
				f.t.Errorf("the page %s is wider than the %s screen", page[0], screen.name)
			}
		}
	}
	if len(backgrounds) != 2 {
		f.t.Errorf("light and dark gave the backgrounds %v", backgrounds)
	}
}

func (f fleet) needs() {
	f.visit("")
	f.await(`document.title.startsWith("(2)")`)
	f.click(".need button", "Reissue them")
	f.mentions("the answer", f.results(f.question), "Reissue them")
	f.click(".need input", "")
	f.press("Not on a Friday")
	f.click(".need button", "Deny")
	f.mentions("the denial", textOf(f.events(f.wait(f.push).ID), run.EventToolResult), "Not on a Friday")
	f.click(".need.hollow button", "Dismiss")
	f.await("!" + element(".need", "Plan the search index"))
	f.click(".need button", "Approve plan")
	f.sees(".block", "The plan is carried out.")
}

func (f fleet) runPage() {
	f.open(f.dispatch("ui", run.ShortID(f.done)))
	f.sees(".thinking", "tried once")
	f.sees(".branch", "List the callers")
	f.click("summary", "git commit")
	f.sees(".output", "1 file changed")
	f.click(".tab", "Prompt")
	f.sees("pre", "Retry failed webhooks")
	f.click(".tab", "Diff")
	f.sees(".line.added [data-token=keyword]", "const")
	f.photograph("diff")
	f.await("window.open = address => location.assign(address)")
	f.click("button", "Workflow")
	f.await(`location.pathname.includes("/workflows/dispatch-` + f.done + `")`)

	f.open(f.dispatch("ui", f.empty))
	f.sees(".callout.hollow", "did not deliver")
	f.photograph("undelivered")
}

func (f fleet) bulkRetry() {
	f.visit("runs?status=error")
	f.sees(".row", "Upgrade the image library")
	if rows := f.count(".row"); rows != 1 {
		f.t.Errorf("the filter left %d runs", rows)
	}
	f.click("button", "Retry failed")
	f.click("dialog button", "Retry 1 run")
	f.sees(".toast", "Retrying 1 run")
	f.delivered(f.wait(f.log(f.failed).RetriedAs))
	f.press("j" + kb.Enter)
	f.sees(".branch", "Retried by ada")
}

func (f fleet) goals() {
	f.visit("goals")
	f.click("button", "Cancel")
	f.click("dialog button", "Cancel the goal")
	f.sees(".goal .badge", "cancelled")
}

func (f fleet) markup() {
	f.visit("runs/" + f.submit("Quote the page <b>now</b>"))
	f.sees(".block.end", "delivered")
	f.click("summary", "iframe")
	f.sees(".output", "<iframe src=")
	f.mentions("the page", evaluate[string](f.tab, "document.body.innerText"), "<b>now</b>", "<script>", "<img src=", "[image: pixel]", "Fish & chips, 1 < 2, a &amp; b", "☑ ticked")
	if made := f.count(`main :is(script, img, iframe, b), .markdown a:not([href^="http"][rel~=noopener])`); made != 0 {
		f.t.Errorf("the text became %d elements", made)
	}
	if !evaluate[bool](f.tab, `try { document.createElement("p").innerHTML = "<b>"; false } catch { true }`) {
		f.t.Error("the browser would let a string become markup")
	}
}

func (f fleet) longTranscript() {
	id := f.submit("Write at length")
	f.held("Write at length")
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
	db, err := store.OpenSQLite(f.context(), f.home.Path("dispatch.db"))
	f.check(err)
	defer db.Close()
	add := func(events ...run.Event) {
		f.check(db.Write(f.context(), func(tx *store.Tx) error { return tx.Append(f.context(), id, events...) }))
	}
	for batch := range slices.Chunk(events, 1000) {
		add(batch...)
	}

	began := time.Now()
	f.visit("runs/" + id)
	f.sees(".callout", "example.com is not allowed")
	f.t.Logf("%d events were shown after %s, in %d elements", len(events), time.Since(began), f.count("*"))
	if blocks := f.count(".block"); blocks > 200 {
		f.t.Errorf("the page holds %d blocks", blocks)
	}
	add(run.Event{Type: run.EventDebug, Voids: "cut", Text: "The reply is asked for again."})
	f.model.Release("length")
	f.sees(".block.end", "delivered")
	f.await("!" + element(".block", "Broken off"))
	f.click("button", "earlier")
	f.sees(".block", "step 9910.")
	f.click("button", "Start")
	f.sees(".block", "step 0.")
	f.press("/step 4321")
	f.sees(".events", "1 found")
	f.sees(".block", "step 4321.")
}

func (f fleet) guards() {
	session := evaluate[string](f.tab, `localStorage.getItem("dispatch.session")`)
	announced, _ := f.home.Server()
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
		request, err := http.NewRequestWithContext(f.context(), method, announced.URL+path, nil)
		f.check(err)
		request.Host, request.Header = c.host, http.Header{"Authorization": {"Bearer " + c.token}, "Sec-Fetch-Site": {c.site}}
		response, err := http.DefaultClient.Do(request)
		f.check(err)
		if f.check(response.Body.Close()); response.StatusCode != c.want {
			f.t.Errorf("%s gave %d, want %d", c.name, response.StatusCode, c.want)
		}
	}

	link := f.dispatch("ui")
	f.open(link)
	f.click("button", "Sign out")
	f.open(link)
	f.sees("h1", "not signed in")
}

func (f fleet) controlAcrossRestart() {
	id := f.submit("Profile the product page")
	f.open(f.dispatch("ui", id))
	f.sees(".block", "Measuring")
	f.signal(syscall.SIGTERM)
	f.sees(".offline", "The server is away")
	f.start()
	f.await("!" + element(".offline", ""))

	f.press("mLook at the images too" + kb.Enter)
	f.sees(".toast", "next step")
	f.click("button", "Pause")
	f.sees("button", "Resume")
	f.model.Release("profile")
	f.click("button", "Resume")
	f.sees(".block", "Look at the images too")
	f.click("button", "Stop")
	f.click("dialog button", "Stop the run")
	f.sees(".callout", "Stopped by ada")
	f.sees(".block.end", "")
	f.sees(".events", fmt.Sprint(len(f.events(id)), " events"))
	f.click("button", "Retry")
	f.click("dialog button", "Retry now")
	f.sees(".branch[aria-current]", "Retried by ada")
}

func (f fleet) member() {
	f.open(f.as(f.dispatch("users", "add", "eve", "--workspaces", "other")).dispatch("ui"))
	f.sees(".user", "eve")
	f.sees(".tile", "1 of 1")
	f.visit("runs/" + f.done)
	f.sees(".callout", "not found")
	f.dispatch("users", "rm", "eve")
	f.sees("h1", "not signed in")
}
