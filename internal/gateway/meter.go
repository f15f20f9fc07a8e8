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

// Ledger decides whether a run may spend, and stores what it has spent. Its methods are
// called concurrently. Any error that is not described here drops the agent's connection,
// so that no reply is delivered without being billed.
type Ledger interface {
	// Admit is called each time before a billable request is sent. It blocks while the run is paused
	// or rate-limited, or the database is unavailable. It returns a *run.Failure to refuse the request.
	Admit(ctx context.Context) error
	// Record inserts or updates a call by its ID, and retries by itself during a database outage.
	// Its context is not cancelled when the agent disconnects or the gateway closes: Close waits for it.
	Record(ctx context.Context, call run.ModelCall) error
	// Limited reports when a provider's rate limit resets. The next Admit must wait until then, or refuse.
	Limited(ctx context.Context, until time.Time) error
}

// recordInterval is how often the cost of a reply is recorded while the reply is still arriving.
const recordInterval = 2 * time.Second

// call meters one attempt to send a billable request, and keeps its entry in the ledger up to date.
type call struct {
	*exchange
	tally
	id string
	// write saves the entry in the ledger, even after the agent has disconnected.
	write func(run.ModelCall) error

	// promptEstimate stands in for the input tokens until the provider reports them.
	promptEstimate int64
	// recorded is the usage that recordProgress last saved, at recordedAt.
	recorded   run.Usage
	recordedAt time.Time
	finished   bool
}

func newCall(ctx context.Context, x *exchange) *call {
	ctx = context.WithoutCancel(ctx)
	return &call{
		exchange:       x,
		id:             uuid.NewString(),
		promptEstimate: estimatePrompt(x.body),
		write: func(entry run.ModelCall) error {
			if err := x.config.Ledger.Record(ctx, entry); err != nil {
				x.config.Log.Error("a model call was not recorded", "call", entry.ID, "error", err)
				return fmt.Errorf("record model call: %w", err)
			}
			return nil
		},
	}
}

// usage prices the tokens that the provider has reported so far, and estimates those that it has not.
func (c *call) usage() run.Usage {
	tokens := c.tokens
	if !c.promptKnown() {
		if c.errorEvent != nil && c.outputBytes == 0 {
			return run.Usage{} // An error in place of a reply is free, whatever its status.
		}
		tokens.Input = c.promptEstimate
	}
	// Some servers report zero output tokens for a reply that plainly has some.
	outputKnown := c.outputFinal && (tokens.Output > 0 || c.outputBytes == 0)
	if !outputKnown {
		tokens.Output = max(tokens.Output, estimateTokens(c.outputBytes))
	}
	usage := c.config.Prices.Cost(c.model, tokens)
	usage.Estimated = usage.Estimated || !c.promptKnown() || !outputKnown || c.surcharged
	return usage
}

// recordProgress saves the cost so far, if it has changed. Unless urgent is set, it does so at most once every recordInterval.
func (c *call) recordProgress(urgent bool) error {
	if !urgent && time.Since(c.recordedAt) < recordInterval {
		return nil
	}
	usage := c.usage()
	if usage == c.recorded {
		return nil
	}
	c.recorded = usage
	c.recordedAt = time.Now()
	return c.write(run.ModelCall{ID: c.id, Model: c.model, Usage: usage})
}

// recordFinished saves the final cost of the call, and its failure if it had one. Only the first use has an effect.
func (c *call) recordFinished(failure *run.Failure) error {
	if c.finished {
		return nil
	}
	c.finished = true
	return c.write(run.ModelCall{ID: c.id, Model: c.model, Usage: c.usage(), Finished: true, Failure: failure, Refused: c.refused})
}

// recordUnbilled finishes a call for which the provider charges nothing, and so takes back the estimate.
func (c *call) recordUnbilled(failure *run.Failure) error {
	return c.write(run.ModelCall{ID: c.id, Model: c.model, Finished: true, Failure: failure})
}

// noResponse finishes a call whose round trip failed with err. If sent is set, the provider had received the whole request.
func (c *call) noResponse(ctx context.Context, sent bool, err error) (*http.Response, error) {
	if ctx.Err() == nil {
		failure := c.connectionFailure(err)
		return c.badGateway(failure), c.recordUnbilled(failure)
	}
	// The agent has disconnected. The provider still bills a prompt that it has read.
	if sent {
		return nil, errors.Join(ctx.Err(), c.recordFinished(nil))
	}
	return nil, errors.Join(ctx.Err(), c.recordUnbilled(nil))
}

// relay meters a successful response and returns the agent's copy of it. The final cost is always
// in the ledger before the agent receives the end of the reply, so an agent cannot outrun its budget.
func (c *call) relay(ctx context.Context, upstream *http.Response) (*http.Response, error) {
	if !isEventStream(upstream) {
		return c.relayWhole(ctx, upstream)
	}
	response := c.copyResponse(upstream, nil)
	response.Body = newStream(c, upstream.Body, ctx.Err)
	response.ContentLength = -1
	return response, nil
}

// relayWhole reads, meters and redacts a response that is one JSON document.
func (c *call) relayWhole(ctx context.Context, upstream *http.Response) (*http.Response, error) {
	if err := c.recordProgress(true); err != nil {
		return nil, errors.Join(err, upstream.Body.Close())
	}
	body, err := readBody(upstream, maxBodyBytes)
	if err != nil {
		if ctx.Err() != nil {
			return nil, errors.Join(ctx.Err(), c.recordFinished(nil))
		}
		c.outputBytes = len(body)
		failure := c.truncatedFailure(err)
		return c.badGateway(failure), c.recordFinished(failure)
	}
	if !json.Valid(body) {
		failure := c.wrongURLFailure("not_json", "something other than JSON")
		return c.badGateway(failure), c.recordUnbilled(failure)
	}

	// Gemini streams its replies as one JSON array, unless it is asked for server-sent events.
	for _, reply := range gjson.ParseBytes(body).Array() {
		c.format.readReply(&c.tally, reply)
		c.refused = c.refused || c.format.isRefusal(reply)
		c.noteError(reply)
	}
	c.outputFinal = true
	if c.errorEvent != nil {
		return c.copyResponse(upstream, c.provider.redactor.redactError(body)), c.recordFinished(c.inlineFailure())
	}
	return c.copyResponse(upstream, c.provider.redactor.redactReply(body)), c.recordFinished(nil)
}

// inlineFailure returns the failure for an error that arrived inside a successful response, or nil if none did.
func (c *call) inlineFailure() *run.Failure {
	if c.errorEvent == nil {
		return nil
	}
	return c.providerFailure(0, c.provider.redactor.redactError(c.errorEvent))
}

// estimateTokens assumes four bytes to a token, and rounds up.
func estimateTokens(bytes int) int64 { return int64(bytes+3) / 4 }

// estimatePrompt estimates the input tokens of a request from its size. A long stretch without
// separators is taken for an image or a document in base64, and counts only as much as a page of text.
func estimatePrompt(body []byte) int64 {
	const pageBytes = 6000
	counted := 0
	sinceSeparator := 0
	for _, b := range body {
		sinceSeparator++
		if b == ' ' || b == '"' || b == ',' || b == '\\' || b >= 0x80 {
			sinceSeparator = 0
		}
		if sinceSeparator <= pageBytes {
			counted++
		}
	}
	return estimateTokens(counted)
}
