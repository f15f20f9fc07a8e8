package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// tab is a page in a real Chromium, which can resolve no name and so reaches loopback only.
type tab struct {
	*world
	browser context.Context
}

func (w *world) newTab() tab {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Tool(w.t, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true),
	})
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	browser, _ := chromedp.NewContext(allocator)
	w.t.Cleanup(release)
	w.check(chromedp.Do(browser, chromedp.EmulateViewport(1360, 860)))
	return tab{w, browser}
}

// another opens a tab in the same browser, until the test ends.
func (b tab) another() tab {
	browser, closeTab := chromedp.NewContext(b.browser)
	b.t.Cleanup(closeTab)
	b.check(chromedp.Do(browser))
	return tab{b.world, browser}
}

// live freezes the tab, as a browser does to save power, or wakes it.
func (b tab) live(state page.SetWebLifecycleStateState) {
	b.t.Helper()
	_, err := chromedp.Call(b.browser, page.SetWebLifecycleState, page.SetWebLifecycleStateParams{State: state})
	b.check(err)
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.browser, patience)
	defer cancel()
	b.check(chromedp.Do(ctx, steps...))
}

func evaluate[T any](b tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.browser, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	b.check(err)
	return value
}

// await waits until a script's value is truthy. It may fail meanwhile, as it does while a page loads.
func (b tab) await(script string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		met, err := chromedp.Run(b.browser, chromedp.Evaluate[bool]("Boolean("+script+")"))
		if met {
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

// press types as a keyboard does: a key whose default the page prevents writes nothing.
func (b tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys, func(event *input.DispatchKeyEventParams) {
		if event.Type == kb.KeyDown {
			event.Type = input.DispatchKeyEventTypeRawKeyDown
		}
	}))
}

// open loads an address afresh.
func (b tab) open(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(address))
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
	b.do(chromedp.EmulateViewport(width, height))
	_, err := chromedp.Call(b.browser, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.check(err)
}

// photograph saves a picture in the folder that DISPATCH_SCREENSHOTS names, if it names one.
func (b tab) photograph(name string) {
	b.t.Helper()
	if dir := os.Getenv("DISPATCH_SCREENSHOTS"); dir != "" {
		b.await(`document.getAnimations().every(a => a.animationName != "arrive")`)
		picture, err := chromedp.Run(b.browser, chromedp.CaptureScreenshot())
		b.check(err)
		b.check(os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600))
	}
}
