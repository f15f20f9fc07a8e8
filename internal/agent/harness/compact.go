package harness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/agent/harness/provider"
	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	bytesPerToken = 4
	imageTokens   = 1600
	// maxOverflows is how often one request is compacted after the provider has refused its size.
	maxOverflows = 3
)

var defaultContextTokens = map[run.Provider]int{run.Anthropic: 200_000, run.OpenAI: 128_000}

func (a *agent) contextTokens() int {
	return cmp.Or(max(a.launch.ContextTokens, 0), defaultContextTokens[a.launch.Model.Provider()])
}

// nextReply asks for the next reply, compacting at four fifths of the context and after an overflow.
func (a *agent) nextReply(ctx context.Context) (provider.Reply, error) {
	window := a.contextTokens()
	if a.estimate()+a.drift > window*4/5 {
		if cut := cutFor(a.session.history, window/4); cut > 0 {
			if err := a.compact(ctx, cut, window); err != nil {
				return provider.Reply{}, err
			}
		}
	}
	for overflows := 0; ; overflows++ {
		history := a.session.history
		reply, err := a.request(ctx, provider.Request{System: a.launch.System, Tools: a.specs, Messages: history}, true)
		if !overflowed(err) {
			return reply, err
		}
		// A task that is too large by itself is refused: a summary of it would be another task.
		if overflows == maxOverflows || a.session.records == 1 {
			failure := failureOf(err)
			failure.Message += "; shorten the prompt, or choose a model with a larger context"
			return reply, failure
		}
		// The real window is smaller than this request, whatever it was thought to be.
		window = min(window, a.estimate()) >> overflows
		cut := cmp.Or(cutFor(history, min(window/4, tokensOf(history...)/2)), len(history))
		if err := a.compact(ctx, cut, window); err != nil {
			return reply, err
		}
	}
}

// cutFor returns where the latest turns that fit the budget begin, never between
// a call and its result. It returns 0 if no reply comes before that.
func cutFor(history []chat.Message, budget int) int {
	cut := len(history)
	for i := len(history) - 1; i > 0; i-- {
		if budget -= tokensOf(history[i]); budget < 0 {
			break
		}
		if !history[i].IsResult() {
			cut = i
		}
	}
	if !slices.ContainsFunc(history[:cut], chat.Message.IsReply) {
		return 0
	}
	return cut
}

// compact replaces the history before cut with the user's own words and a summary.
func (a *agent) compact(ctx context.Context, cut, window int) error {
	before, history := a.estimate()+a.drift, a.session.history
	summary, err := a.summarise(ctx, render(history[:cut]), window)
	if err != nil {
		return err
	}
	asked := a.session.asked
	for _, kept := range slices.Backward(history[cut:]) {
		if n := len(asked); n > 0 && !kept.IsReply() && kept.Text() == asked[n-1] {
			asked = asked[:n-1]
		}
	}
	text := fmt.Sprintf("The earlier part of this conversation was compacted.\n\n%s<summary>\n%s\n</summary>\n\nCarry on with the work.",
		quote(asked, window/4*bytesPerToken), summary)
	if err := a.session.write(record{Message: new(chat.User(text)), Replaces: cut}); err != nil {
		return err
	}
	a.drift = 0
	a.event(run.Debug("compacted", "summarised %d messages: about %d tokens are now %d", cut, before, a.estimate()))
	return nil
}

// quote keeps the user's first and last messages, and as many of the latest between as fit in about budget bytes.
func quote(asked []string, budget int) string {
	var quoted []string
	left := budget
	for i, text := range slices.Backward(asked) {
		text = run.Clip(text, budget/min(len(asked), 2))
		if left -= len(text); left > budget/2 || i == 0 || i == len(asked)-1 {
			quoted = append(quoted, "<user_message>\n"+text+"\n</user_message>\n\n")
		}
	}
	slices.Reverse(quoted)
	return strings.Join(quoted, "")
}

// calibrate corrects the estimate by the provider's own count, within the bound of one token a byte.
func (a *agent) calibrate(counted int) {
	if estimate := a.estimate(); counted > 0 {
		a.drift = min(max(counted, estimate/2), estimate*bytesPerToken) - estimate
	}
}

// estimate guesses the tokens of the next request.
func (a *agent) estimate() int {
	size := len(a.launch.System)
	for _, t := range a.specs {
		size += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	return size/bytesPerToken + tokensOf(a.session.history...)
}

func tokensOf(messages ...chat.Message) int {
	const blockBytes = 40
	size := 0
	for _, m := range messages {
		for _, b := range m.Blocks {
			size += blockBytes + len(b.Text)
			switch {
			case b.Thinking != nil:
				size += len(b.Thinking.Text)
			case b.Call != nil:
				size += len(b.Call.Arguments)
			case b.Result != nil && b.Result.Image != nil:
				size += imageTokens * bytesPerToken
			case b.Result != nil:
				size += len(b.Result.Text)
			}
		}
	}
	return size / bytesPerToken
}
