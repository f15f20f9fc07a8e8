package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

// TestSteeringAroundTheEnd sends 60 messages, each at a random moment around the end of a run.
// Each lane is one resumed conversation, so its last request shows how often each message arrived.
func TestSteeringAroundTheEnd(t *testing.T) {
	t.Parallel()
	const lanes, tries = 4, 15
	w := newWorld(t, setup{serverKey: true, script: `scenes: [{when: lane, steps: [{text: That is all from me., delay: 5ms}]}]`})
	var inRun, nextRun atomic.Int32
	cases := map[string]func(*world){}
	for lane := range lanes {
		name := fmt.Sprintf("lane %d ", lane)
		cases[name] = func(w *world) {
			random := rand.New(rand.NewPCG(7, uint64(lane)))
			steer := func(id, text string) run.Log {
				l, err := client.Post[run.Log](w.context(), w.api, client.Route(nil, "runs", id, "steer"), api.Message{Text: text})
				w.check(err)
				return l
			}
			first, err := client.Post[run.Log](w.context(), w.api, "runs", api.Submission{Request: run.Request{Prompt: name + "begins"}})
			w.check(err)
			id := first.ID
			for try := range tries {
				w.firstWord(id)
				time.Sleep(time.Duration(random.Float64() * random.Float64() * float64(300*time.Millisecond)))
				steer(id, fmt.Sprintf("%stry %d.", name, try))
				w.wait(id)
				if newest := w.newestIn(first.SpaceID); newest.ID != id {
					id = newest.ID
					nextRun.Add(1)
				} else {
					id = steer(id, name+"goes on").ID
					inRun.Add(1)
				}
			}
			w.delivered(w.wait(id))
			conversation := w.lastConversation(name + "begins")
			for try := range tries {
				if n := strings.Count(conversation, fmt.Sprintf("%stry %d.", name, try)); n != 1 {
					w.t.Errorf("try %d was delivered %d times", try, n)
				}
			}
		}
	}
	together(w, cases)
	t.Logf("%d messages were taken by the live run, and %d started the next", inRun.Load(), nextRun.Load())
}

// firstWord returns once a run has begun its reply.
func (w *world) firstWord(id string) {
	ctx, cancel := context.WithCancel(w.context())
	defer cancel()
	_ = w.api.Events(ctx, client.Stream{RunID: id, Follow: true, Away: func() {}}, func(e run.Event) {
		if e.Type == run.EventText {
			cancel()
		}
	})
}

func (w *world) newestIn(space string) run.Log {
	logs, err := client.Get[[]run.Log](w.context(), w.api, "runs?limit=1&space="+space)
	w.check(err)
	return logs[0]
}

// lastConversation is the user's side of the last request that holds text.
func (w *world) lastConversation(text string) string {
	for _, request := range slices.Backward(w.model.Requests()) {
		if conversation := strings.Join(request.UserTexts, "\n"); strings.Contains(conversation, text) {
			return conversation
		}
	}
	return ""
}
