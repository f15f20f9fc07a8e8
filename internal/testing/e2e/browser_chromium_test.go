package e2e

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// chromium is a page in Chromium, driven through its DevTools protocol.
type chromium struct{ page context.Context }

func (w *world) startChromium() chromium {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Tool(w.t, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true),
	})
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	first, _ := chromedp.NewContext(allocator)
	w.t.Cleanup(release)
	w.check(chromedp.Do(first))
	return chromium{first}
}

// another opens a tab in the same Chromium, until the test ends.
func (b tab) another() tab {
	next, closeTab := chromedp.NewContext(b.browser.(chromium).page)
	b.t.Cleanup(closeTab)
	b.check(chromedp.Do(next))
	return tab{b.world, chromium{next}}
}

// live freezes a tab of Chromium, as a browser does to save power, or wakes it.
func (b tab) live(state page.SetWebLifecycleStateState) {
	b.t.Helper()
	_, err := chromedp.Call(b.browser.(chromium).page, page.SetWebLifecycleState, page.SetWebLifecycleStateParams{State: state})
	b.check(err)
}

func (c chromium) do(step chromedp.Action[chromedp.Void]) error {
	ctx, cancel := context.WithTimeout(c.page, patience)
	defer cancel()
	return chromedp.Do(ctx, step)
}

func (c chromium) evaluate(script string) (json.RawMessage, error) {
	return chromedp.Run(c.page, chromedp.Evaluate[json.RawMessage](script, chromedp.EvalAwaitPromise))
}

func (c chromium) navigate(address string) error { return c.do(chromedp.Navigate(address)) }

func (c chromium) press(keys string) error {
	return c.do(chromedp.KeyEvent(keys, func(event *input.DispatchKeyEventParams) {
		if event.Type == kb.KeyDown {
			event.Type = input.DispatchKeyEventTypeRawKeyDown
		}
	}))
}

func (c chromium) screen(width, height int64, scheme string) error {
	if err := c.do(chromedp.EmulateViewport(width, height)); err != nil {
		return err
	}
	_, err := chromedp.Call(c.page, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	return err
}

func (c chromium) screenshot() ([]byte, error) {
	return chromedp.Run(c.page, chromedp.CaptureScreenshot())
}
