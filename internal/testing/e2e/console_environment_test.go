package e2e

import (
	"net/http"
	"strings"
	"testing"
)

func TestConsoleEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverKey: true})
	w.repo = w.newRepo("site/app", map[string]string{
		"index.html":     "<h1>The app</h1>",
		".dispatch.yaml": "network: {allow: [docs.test]}\nservices: {web: {run: python3 -u -m http.server $PORT --bind 127.0.0.1, port: 8000}}",
	})
	l := w.run("Say hello.")
	b := w.newTab()
	b.open(w.dispatch("ui", l.ID))

	b.click("button", "Review what it asks for")
	b.sees("dialog li", "reach the host docs.test")
	b.photograph("trust")
	b.click("dialog button", "Accept")
	b.sees(".toast", "Accepted")
	b.click("button.tab", "Services")
	b.sees("pre", "Serving HTTP")

	evaluate[bool](b, `(window.open = () => (window.opened = {}), true)`)
	b.click("button", "Preview")
	b.click("dialog button", "Open the preview")
	b.await("window.opened?.location")
	link := evaluate[string](b, "opened.location")
	app := b.another()
	app.open(link)
	app.sees("h1", "The app")
	if evaluate[int](app, "localStorage.length") > 0 || evaluate[string](app, "location.origin") == evaluate[string](b, "location.origin") {
		t.Error("the preview can reach the console's session")
	}
	if status, _ := w.exchange("", http.MethodGet, link, ""); status != http.StatusUnauthorized {
		t.Errorf("a second use of the link gave %d", status)
	}

	evaluate[bool](b, `(async () => {
		const canvas = new OffscreenCanvas(40, 30);
		canvas.getContext("2d").fillRect(0, 0, 9, 9);
		const transfer = (file) => { const data = new DataTransfer(); data.items.add(file); return data; };
		const box = document.querySelector(".composer textarea");
		box.dispatchEvent(new ClipboardEvent("paste", {bubbles: true, clipboardData: transfer(new File([await canvas.convertToBlob()], "shot.png"))}));
		box.dispatchEvent(new DragEvent("drop", {bubbles: true, dataTransfer: transfer(new File(["a log"], "<b>.txt"))}));
		box.value = "Look at these.";
		return true;
	})()`)
	b.sees(".chip", "<b>.txt")
	b.photograph("attachments")
	b.click(".composer button", "Reply")
	b.sees(".facts .chip", "shot.png")
	next := w.wait(strings.TrimPrefix(evaluate[string](b, "location.hash"), "#/runs/"))
	w.delivered(next)
	w.mentions("the request", string(w.lastExchange(next.ID).Body), `"media_type":"image/png"`, "_b_.txt")
	if len(next.Notices) > 0 {
		t.Errorf("after the consent, the notices are %q", next.Notices)
	}
}
