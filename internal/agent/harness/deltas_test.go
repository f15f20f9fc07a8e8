package harness_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

func TestALoneTokenIsNotHeldBack(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		model := script(scripted.Step{Text: "First the rest", Hold: "rest"})
		d := start(t, newLaunch(t, name, model, nil))
		d.say("1", "Speak.")
		d.until(func(s adapter.Signal) bool { return s.Event != nil && s.Event.Type == run.EventText })
		model.Release("rest")
		d.idle()
		if got := d.text(run.EventText); got != "First the rest" {
			t.Errorf("got %q", got)
		}
	})
}

func TestTokensThatArriveTogetherShareAnEvent(t *testing.T) {
	const tokens = 1000
	text := strings.Repeat("word ", tokens) + "end"
	onEachAPI(t, func(t *testing.T, name run.Model) {
		model := script(scripted.Step{Text: text})
		inOneWrite := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			reply := httptest.NewRecorder()
			model.ServeHTTP(reply, r)
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = w.Write(reply.Body.Bytes())
		})
		d := start(t, newLaunch(t, name, inOneWrite, nil))
		d.succeed("Speak.")
		if got := d.text(run.EventText); got != text {
			t.Errorf("got %q", got)
		}
		if events := len(d.events(run.EventText, "")); events > tokens/10 {
			t.Errorf("%d tokens made %d events", tokens, events)
		}
	})
}
