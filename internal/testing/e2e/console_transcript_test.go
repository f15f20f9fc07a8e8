package e2e

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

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
