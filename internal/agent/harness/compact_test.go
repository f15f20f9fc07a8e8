package harness_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// busy calls a tool with 4 KB of output for that many turns, whatever became of its history,
// and refuses requests over the limit.
func busy(t *testing.T, turns int32, limit *atomic.Int32) (work, rest *scripted.Model, handler http.Handler) {
	work, rest = script(scripted.Step{Shell: "seq 1000", Repeat: 1000}), script()
	var taken atomic.Int32
	return work, rest, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			t.Error(err)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		switch {
		case len(body) > int(limit.Load()):
			reject(w, "prompt is too long")
		case bytes.Contains(body, []byte(`"tools"`)) && taken.Add(1) <= turns:
			work.ServeHTTP(w, r)
		default:
			rest.ServeHTTP(w, r)
		}
	})
}

func TestCompactionNearTheLimit(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		var limit atomic.Int32
		limit.Store(1 << 20)
		work, rest, model := busy(t, 20, &limit)
		launch := newLaunch(t, name, model, nil)
		launch.ContextTokens = 10_000
		d := start(t, launch)
		d.succeed("count the sheep")
		for _, request := range work.Requests() {
			equal(t, len(request.Body) < 4*launch.ContextTokens, true)
		}
		equal(t, len(d.events(run.EventDebug, "compacted")) > 1, true)
		equal(t, d.text(run.EventText), scripted.EndText)
		before := last(rest)
		contains(t, before.UserTexts[0], "count the sheep", scripted.SideText)
		contains(t, before.ToolResults[0].Text, "999\n1000")

		launch.Resume, launch.ContextTokens = d.session, 0
		start(t, launch).succeed("and the goats")
		equal(t, strings.Join(last(rest).UserTexts, "|"), before.UserTexts[0]+"|and the goats")
		equal(t, len(last(rest).ToolResults), len(before.ToolResults))
	})
}

func TestCompactionOfAHistoryTooBigForOneRequest(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		var limit atomic.Int32
		limit.Store(1 << 20)
		_, rest, model := busy(t, 25, &limit)
		d := start(t, newLaunch(t, name, model, nil))
		d.succeed("count the sheep")
		limit.Store(20 << 10)
		d.succeed("and the goats")
		equal(t, len(d.events(run.EventDebug, "compacting")) > 4, true)
		contains(t, strings.Join(last(rest).UserTexts, "|"), "count the sheep", scripted.SideText, "and the goats")
	})
}
