package harness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

const (
	// bytesPerToken and imageTokens are rough figures for estimating the size of a request.
	bytesPerToken = 4
	imageTokens   = 1600
	// maxOverflows is how many times the history is compacted for one request that the provider finds too large.
	maxOverflows = 3
)

var defaultContextTokens = map[run.Provider]int{run.Anthropic: 200_000, run.OpenAI: 128_000, run.Gemini: 1_000_000}

// contextTokens returns the size of the model's context window.
func (a *agent) contextTokens() int {
	return cmp.Or(a.launch.Limits().Context, defaultContextTokens[a.launch.Model.Provider()])
}

// nextReply requests the model's next reply. It first compacts the history if that fills four fifths
// of the context window, and compacts it again whenever the provider says that it is too large.
func (a *agent) nextReply(ctx context.Context) (modelapi.Reply, error) {
	window := a.contextTokens()
	if a.estimate()+a.tokenCorrection > window*4/5 {
		if cut := compactionPoint(a.session.history, window/4); cut > 0 {
			if err := a.compact(ctx, cut, window); err != nil {
				return modelapi.Reply{}, err
			}
		}
	}
	for overflows := 0; ; overflows++ {
		history := a.session.history
		reply, err := a.request(ctx, modelapi.Request{System: a.launch.System, Tools: a.specs, Messages: history}, true)
		if !overflowed(err) {
			return reply, err
		}
		// If the task alone is too large, the turn fails, because a summary of it would be a different task.
		if overflows == maxOverflows || a.session.records == 1 {
			failure := failureOf(err)
			failure.Message += "; shorten the prompt, or choose a model with a larger context"
			return reply, failure
		}
		// The real window is evidently smaller than this request. Each further overflow shrinks the guess more steeply.
		window = min(window, a.estimate()) >> overflows
		keep := min(window/4, estimateTokens(history...)/2)
		cut := compactionPoint(history, keep)
		if cut == 0 {
			cut = len(history)
		}
		if err := a.compact(ctx, cut, window); err != nil {
			return reply, err
		}
	}
}

// compactionPoint returns the index from which the latest messages fit in budget tokens, and so can be kept.
// It never separates a call from its result. It returns 0 if there is no reply before that index to summarise.
func compactionPoint(history []chat.Message, budget int) int {
	cut := len(history)
	for i := len(history) - 1; i > 0; i-- {
		budget -= estimateTokens(history[i])
		if budget < 0 {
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

// compact replaces the history before cut with one message, which quotes the user's own words and summarises the rest.
func (a *agent) compact(ctx context.Context, cut, window int) error {
	before := a.estimate() + a.tokenCorrection
	history := a.session.history
	summary, err := a.summarise(ctx, render(history[:cut]), window)
	if err != nil {
		return err
	}
	// The user's messages that stay in the history need not be quoted.
	userTexts := a.session.userTexts
	for _, kept := range slices.Backward(history[cut:]) {
		if n := len(userTexts); n > 0 && !kept.IsReply() && kept.Text() == userTexts[n-1] {
			userTexts = userTexts[:n-1]
		}
	}
	text := fmt.Sprintf("The earlier part of this conversation was compacted.\n\n%s<summary>\n%s\n</summary>\n\nCarry on with the work.",
		quoteUserTexts(userTexts, window/4*bytesPerToken), summary)
	if err := a.session.write(record{Message: new(chat.User(text)), Replaces: cut}); err != nil {
		return err
	}
	a.tokenCorrection = 0
	a.event(run.Debug("compacted", "summarised %d messages: about %d tokens are now %d", cut, before, a.estimate()))
	return nil
}

// quoteUserTexts quotes the user's first and last messages, and as many of the latest ones between them as fit in about budget bytes.
func quoteUserTexts(userTexts []string, budget int) string {
	var quoted []string
	left := budget
	for i, text := range slices.Backward(userTexts) {
		text = run.Clip(text, budget/min(len(userTexts), 2))
		left -= len(text)
		// Half of the budget is held back for the first message.
		firstOrLast := i == 0 || i == len(userTexts)-1
		if firstOrLast || left > budget/2 {
			quoted = append(quoted, "<user_message>\n"+text+"\n</user_message>\n\n")
		}
	}
	slices.Reverse(quoted)
	return strings.Join(quoted, "")
}

// calibrate corrects later estimates by the provider's own count of tokens, if it gave one. Some servers
// report nonsense, so the count is kept between half of the estimate and one token for each byte.
func (a *agent) calibrate(counted int) {
	if counted <= 0 {
		return
	}
	estimate := a.estimate()
	plausible := min(max(counted, estimate/2), estimate*bytesPerToken)
	a.tokenCorrection = plausible - estimate
}

// estimate guesses the number of tokens in the next request, before any correction.
func (a *agent) estimate() int {
	size := len(a.launch.System)
	for _, spec := range a.specs {
		size += len(spec.Name) + len(spec.Description) + len(spec.Schema)
	}
	return size/bytesPerToken + estimateTokens(a.session.history...)
}

func estimateTokens(messages ...chat.Message) int {
	const blockBytes = 40 // This allows for the markup around each block.
	size := 0
	for _, message := range messages {
		for _, block := range message.Blocks {
			size += blockBytes + len(block.Text)
			switch {
			case block.Thinking != nil:
				size += len(block.Thinking.Text)
			case block.Call != nil:
				size += len(block.Call.Arguments)
			case block.Image != nil:
				size += imageTokens * bytesPerToken
			case block.Result != nil && block.Result.Image != nil:
				size += imageTokens * bytesPerToken
			case block.Result != nil:
				size += len(block.Result.Text)
			}
		}
	}
	return size / bytesPerToken
}
