package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Ledger decides whether a run may spend, and keeps what it has spent. Its
// methods are called concurrently. An error that is not described here drops
// the agent's connection, so that no reply is delivered unbilled.
type Ledger interface {
	// Admit is called before each billable request is sent, or sent again. It blocks while the run
	// is paused or rate-limited, or the database is away. A *run.Failure refuses the request.
	Admit(ctx context.Context) error
	// Record upserts a call by its ID, and rides out database outages by itself. Neither the
	// agent's hang-up nor Close cancels its context, and Close waits for it.
	Record(ctx context.Context, call run.ModelCall) error
	// Limited reports a provider's reset time. The Admit that follows must wait for it, or refuse.
	Limited(ctx context.Context, until time.Time) error
}

// recordInterval is how often a growing reply is recorded.
const recordInterval = 2 * time.Second

// call is one sending of a billable request, and its entry in the ledger.
type call struct {
	*exchange
	tally
	id string
	// write saves an entry, whether or not the agent is still there.
	write func(run.ModelCall) error

	promptEstimate int64
	recorded       run.Usage
	recordedAt     time.Time
	finished       bool
}

func newCall(ctx context.Context, x *exchange) *call {
	ctx = context.WithoutCancel(ctx)
	return &call{
		exchange: x, id: uuid.NewString(), promptEstimate: estimatePrompt(x.body),
		write: func(entry run.ModelCall) error {
			if err := x.config.Ledger.Record(ctx, entry); err != nil {
				x.config.Log.Error("a model call was not recorded", "call", entry.ID, "error", err)
				return fmt.Errorf("record model call: %w", err)
			}
			return nil
		},
	}
}

// usage is what the provider has reported, with estimates for the rest.
func (c *call) usage() run.Usage {
	tokens := c.tokens
	if !c.promptKnown() {
		if c.problem != nil && c.written == 0 {
			return run.Usage{} // An error in place of a reply is free, whatever its status.
		}
		tokens.Input = c.promptEstimate
	}
	outputKnown := c.final && (tokens.Output > 0 || c.written == 0)
	if !outputKnown {
		tokens.Output = max(tokens.Output, estimateTokens(c.written))
	}
	usage := c.config.Prices.Cost(c.model, tokens)
	usage.Estimated = usage.Estimated || !c.promptKnown() || !outputKnown || c.surcharged
	return usage
}

// progress records a reply that has started or grown: at once if urgent, else at intervals.
func (c *call) progress(urgent bool) error {
	if !urgent && time.Since(c.recordedAt) < recordInterval {
		return nil
	}
	usage := c.usage()
	if usage == c.recorded {
		return nil
	}
	c.recorded, c.recordedAt = usage, time.Now()
	return c.write(run.ModelCall{ID: c.id, Model: c.model, Usage: usage})
}

// finish records the end of a reply, once.
func (c *call) finish(failure *run.Failure) error {
	if c.finished {
		return nil
	}
	c.finished = true
	return c.write(run.ModelCall{ID: c.id, Model: c.model, Usage: c.usage(), Finished: true, Failure: failure, Refused: c.refused})
}

// fail records a call that the provider did not bill.
func (c *call) fail(failure *run.Failure) error {
	return c.write(run.ModelCall{ID: c.id, Model: c.model, Finished: true, Failure: failure})
}

// relay meters a successful response. The call is finished before the agent has the end of it.
func (c *call) relay(ctx context.Context, response *http.Response) (*http.Response, error) {
	if isEventStream(response) {
		answer := c.passOn(response, nil)
		answer.Body, answer.ContentLength = newStream(c, response.Body, ctx.Err), -1
		return answer, nil
	}
	if err := c.progress(true); err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	body, err := readBody(response, maxBodyBytes)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, errors.Join(ctx.Err(), c.finish(nil))
	case err != nil:
		c.written = len(body)
		failure := c.brokenOff(err)
		return c.badGateway(failure), c.finish(failure)
	case !json.Valid(body):
		failure := c.misaddressed("not_json", "something other than JSON")
		return c.badGateway(failure), c.fail(failure)
	}
	// Gemini streams as one JSON array unless it is asked for events.
	for _, reply := range gjson.ParseBytes(body).Array() {
		c.api.whole(&c.tally, reply)
		c.refused = c.refused || c.api.refuses(reply)
		c.noteError(reply)
	}
	c.final = true
	if c.problem == nil {
		return c.passOn(response, c.provider.secrets.fromReply(body)), c.finish(nil)
	}
	return c.passOn(response, c.provider.secrets.fromError(body)), c.finish(c.reported())
}

// reported is the error that came inside a successful response, or nil.
func (c *call) reported() *run.Failure {
	if c.problem == nil {
		return nil
	}
	return c.explain(0, c.provider.secrets.fromError(c.problem))
}

func estimateTokens(bytes int) int64 { return int64(bytes+3) / 4 }

// estimatePrompt counts a long run of base64, which is an image or a document, as one page.
func estimatePrompt(body []byte) int64 {
	const pageBytes = 6000
	counted, streak := 0, 0
	for _, b := range body {
		streak++
		if b == ' ' || b == '"' || b == ',' || b == '\\' || b >= 0x80 {
			streak = 0
		}
		if streak <= pageBytes {
			counted++
		}
	}
	return estimateTokens(counted)
}
