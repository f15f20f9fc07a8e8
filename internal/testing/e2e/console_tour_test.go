package e2e

import (
	"github.com/chromedp/chromedp/kb"
)

const (
	phoneWidth   = 360
	desktopWidth = 1360
)

// tour opens every page and the largest dialog. It checks that each fits the screen, and calls look on it.
func (d dashboard) tour(screen string, look func(name string)) {
	show := func(page string) {
		name := page + "-" + screen
		d.photograph(name)
		if evaluate[bool](d.tab, `[...document.querySelectorAll("html, main, nav, dialog")].some(e => e.scrollWidth > e.clientWidth)`) {
			d.t.Errorf("%s is wider than the screen", name)
		}
		look(name)
	}
	for _, page := range []struct{ name, path, selector, text string }{
		{"overview", "", ".need", "git push"},
		{"runs", "runs", ".row", "not delivered"},
		{"run", "runs/" + d.done, ".block.end", "delivered"},
		{"failure", "runs/" + d.failed, ".page:has(.block.end) .remedies", "Raise the budget"},
		{"review", "runs/" + d.done + "/review", ".line.added", "maxAttempts"},
		{"spaces", "spaces", ".row", "webhooks"},
		{"space", "spaces/webhooks", ".message", "It reads well"},
		{"pulls", "pulls", ".cards[data-empty^=None]", ""},
		{"sets", "compare", ".rows[data-empty^=None]", ""},
		{"compare", "compare/" + d.done + "?with=" + d.failed, ".between .line", "maxAttempts"},
		{"goals", "goals", ".goal", "of $10.00"},
		{"tickets", "tickets", ".ticket", "receipts"},
		{"costs", "costs", ".row", "webhooks"},
		{"models", "models", ".row", "claude-sonnet-5-5"},
	} {
		d.visit(page.path)
		d.sees(page.selector, page.text)
		show(page.name)
	}
	d.visit("runs")
	d.click("button", "New run")
	d.click("dialog summary", "Issue, pull request or branch")
	show("new-run")
	d.click("dialog button", "Close")
}

// fitsAThumb fails the test for each control that is under 44 pixels high. A diff's line numbers cannot be that high.
func (b tab) fitsAThumb(name string) {
	b.t.Helper()
	const small = `[...document.querySelectorAll("button:not(.gutter), select, nav a, input:not([type=checkbox])")]
		.filter(e => e.checkVisibility() && e.getBoundingClientRect().height < 43.5).map(e => e.outerHTML.slice(0, 100))`
	if found := evaluate[[]string](b, small); len(found) > 0 {
		b.t.Errorf("%s has controls that are too small for a thumb: %q", name, found)
	}
}

func (d dashboard) screens() {
	background := func() string { return evaluate[string](d.tab, "getComputedStyle(document.body).backgroundColor") }
	d.screen(phoneWidth, 740, "dark")
	dark := background()
	d.tour("phone", func(name string) {
		d.fitsAThumb(name)
		d.audit(name)
	})
	d.click("nav button", "More")
	d.photograph("more-phone")
	d.click("nav a", "Costs")
	d.sees("h1", "Costs")

	d.screen(desktopWidth, 860, "dark")
	d.tour("dark", func(string) {})
	d.screen(desktopWidth, 860, "light")
	d.tour("light", d.audit)
	if background() == dark {
		d.t.Errorf("light and dark both have the background %s", dark)
	}
}

// inFirefox tours the pages in Firefox, and then starts, follows and reviews a run there.
func (d dashboard) inFirefox() {
	d.tab = d.tabIn(d.startFirefox())
	d.open(d.dispatch("ui"))
	d.sees("h1", "Overview")
	d.tour("firefox", d.audit)
	d.screen(phoneWidth, 740, "light")
	d.tour("firefox-phone", d.fitsAThumb)
	d.screen(desktopWidth, 860, "light")

	d.click("button", "New run")
	d.sees("dialog", "Task")
	d.press("Sign the guest book" + kb.Escape)
	d.await(`!document.querySelector("dialog")`)
	d.click("button", "New run")
	d.click("dialog button", "Start the run")
	d.sees(".block", "Signing.")
	d.model.Release("guest book")
	d.click(".outcome a", "Review the work")
	d.click("button.gutter", "1")
	d.press("Add the date" + kb.Escape)
	d.click("button", "Send 1 comment")
	d.click("dialog button", "Send as one message")
	d.sees(".block", "The date is added.")
	d.click("button", "Sign out")
	d.sees("h1", "not signed in")
}
