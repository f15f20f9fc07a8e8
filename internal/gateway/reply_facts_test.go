package gateway

import (
	"slices"
	"testing"

	"github.com/dispatch/dispatch/internal/platform/scripted"
)

func TestCallsKeepWhatTheirRepliesSayOfThemselves(t *testing.T) {
	eachWire(t, func(t *testing.T, w wire) {
		r := open(t, w.provider, playing(scripted.Step{Text: "all is well"}))
		must(t, r.ask(w).err)

		call := r.calls(1)[0]
		ordinaryEnds := []string{"end_turn", "stop", "completed", "STOP"}
		if call.Reply.ID == "" || call.Reply.Model != "m" || !slices.Contains(ordinaryEnds, call.Reply.FinishReason) {
			t.Errorf("got %+v", call.Reply)
		}
		if call.StartedAt.IsZero() || call.UpdatedAt.Before(call.StartedAt) {
			t.Errorf("the call lasted from %s to %s", call.StartedAt, call.UpdatedAt)
		}
	})
}
