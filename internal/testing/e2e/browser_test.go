package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// browser is what the tests need of one page in Chromium or in Firefox.
type browser interface {
	// evaluate returns a script's value as JSON, once that has settled if it is a promise.
	evaluate(script string) (json.RawMessage, error)
	navigate(address string) error
	// press types as a keyboard does: a key whose default the page prevents writes nothing.
	press(keys string) error
	// screen sets the size of the page, and its colour scheme: "light" or "dark".
	screen(width, height int64, scheme string) error
	screenshot() ([]byte, error)
}

// tab is a page in a real browser, which can resolve no name and so reaches loopback only.
type tab struct {
	*world
	browser browser
}

func (w *world) newTab() tab {
	return w.tabIn(w.startChromium())
}

func (w *world) tabIn(started browser) tab {
	b := tab{w, started}
	b.screen(1360, 860, "light")
	return b
}

func evaluate[T any](b tab, script string) (value T) {
	b.t.Helper()
	encoded, err := b.browser.evaluate(script)
	b.check(err)
	b.check(json.Unmarshal(encoded, &value))
	return value
}

// await waits until a script's value is truthy. It may fail meanwhile, as it does while a page loads.
func (b tab) await(script string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		met, err := b.browser.evaluate("Boolean(" + script + ")")
		if string(met) == "true" {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s (%v). The page says:\n%s", script, err, evaluate[string](b, "document.body.innerText"))
		}
	}
}

// element is a script for the first visible match of a selector that holds a text.
func element(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.checkVisibility() && e.textContent.includes(%q))", selector, text)
}

func (b tab) sees(selector, text string) {
	b.t.Helper()
	b.await(element(selector, text))
}

func (b tab) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, "document.querySelectorAll("+strconv.Quote(selector)+").length")
}

func (b tab) click(selector, text string) {
	b.t.Helper()
	b.await("(e => e && (e.focus(), e.click(), true))(" + element(selector, text) + ")")
}

func (b tab) press(keys string) {
	b.t.Helper()
	b.check(b.browser.press(keys))
}

// fill gives the fields of the open dialog these values, as typing would.
func (b tab) fill(values map[string]string) {
	b.t.Helper()
	for name, value := range values {
		b.await(fmt.Sprintf(`(e => e && (e.value = %q, e.dispatchEvent(new Event("input", {bubbles: true}))))(document.querySelector("dialog [name=%s]"))`, value, name))
	}
}

// open loads an address afresh.
func (b tab) open(address string) {
	b.t.Helper()
	b.check(b.browser.navigate("about:blank"))
	b.check(b.browser.navigate(address))
}

// visit goes to a page of the console, and returns once the one before has gone.
func (b tab) visit(page string) {
	b.t.Helper()
	evaluate[bool](b, fmt.Sprintf(`new Promise(done => {
		addEventListener("hashchange", () => done(true), {once: true});
		history.replaceState(null, "", "#/elsewhere");
		location.hash = %q;
	})`, "#/"+page))
}

func (b tab) screen(width, height int64, scheme string) {
	b.t.Helper()
	b.check(b.browser.screen(width, height, scheme))
}

// settle waits until no card is fading in.
func (b tab) settle() {
	b.t.Helper()
	b.await(`document.getAnimations().every(a => a.animationName != "arrive")`)
}

// audit fails the test for each of axe-core's accessibility rules that the page breaks.
func (b tab) audit(name string) {
	b.t.Helper()
	if !evaluate[bool](b, `"axe" in window`) {
		axe, err := os.ReadFile(filepath.Join(testenv.Root(), ".tools", "console", "node_modules", "axe-core", "axe.min.js"))
		if err != nil {
			testenv.Missing(b.t, "axe-core")
		}
		evaluate[bool](b, string(axe)+"\n;true")
	}
	b.settle()
	const violations = `axe.run({preload: false, resultTypes: ["violations"]}).then(({violations}) =>
		violations.map(({id, nodes}) => id + ": " + nodes.slice(0, 3).map(node => node.html.slice(0, 150) + "\n" + node.failureSummary).join("\n")))`
	for _, violation := range evaluate[[]string](b, violations) {
		b.t.Errorf("%s breaks the rule %s", name, violation)
	}
}

// photograph saves a picture in the folder that DISPATCH_SCREENSHOTS names, if it names one.
func (b tab) photograph(name string) {
	b.t.Helper()
	if dir := os.Getenv("DISPATCH_SCREENSHOTS"); dir != "" {
		b.settle()
		picture, err := b.browser.screenshot()
		b.check(err)
		b.check(os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600))
	}
}
