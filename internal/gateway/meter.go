package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Ledger decides whether a run may spend, and stores what it has spent. Its methods are
// called concurrently. Any error that is not described here drops the agent's connection,
// so that no reply is delivered without being billed.
type Ledger interface {
	// Admit is called each time before a billable request is sent. It returns the index of the first of limitIDs that is not
	// rate-limited. If all are, it blocks if wait is set, and otherwise returns NoneFree. It also blocks while the run
	// is paused or the database is unavailable. It returns a *run.Failure to refuse the request.
	Admit(ctx context.Context, limitIDs []string, wait bool) (int, error)
	// Record inserts or updates a call by its ID, and retries by itself during a database outage.
	// Its context is not cancelled when the agent disconnects or the gateway closes: Close waits for it.
	Record(ctx context.Context, call run.ModelCall) error
	// Limited reports when a target's rate limit resets. Admit must not choose it until then.
	Limited(ctx context.Context, limitID string, until time.Time) error
	// FailedOver records that another target serves the run than before.
	FailedOver(ctx context.Context, failover run.Failover) error
	// Note stores an event.
	Note(ctx context.Context, event run.Event) error
}

// NoneFree is the answer of Ledger.Admit when every target is rate-limited.
const NoneFree = -1

// recordInterval is how often the cost of a reply is recorded while the reply is still arriving.
const recordInterval = 2 * time.Second

// call meters one attempt to send a billable request, and keeps its entry in the ledger up to date.
type call struct {
	*exchange
	tally
	request modelRequest
	// entry has the parts of the ledger's entry that do not change.
	entry run.ModelCall
	// rate is the model's price. It is nil if that is not known.
	rate *catalog.Rate
	// write saves the entry in the ledger, even after the agent has disconnected.
	write func(run.ModelCall) error

	// promptEstimate stands in for the input tokens until the provider reports them.
	promptEstimate int64
	// recorded is the usage that recordProgress last saved, at recordedAt.
	recorded   run.Usage
	recordedAt time.Time
	// finished is set once the final entry has been written. failure is that entry's.
	finished bool
	failure  *run.Failure
}

func newCall(ctx context.Context, x *exchange, request modelRequest) *call {
	ctx = context.WithoutCancel(ctx)
	c := &call{
		exchange:       x,
		request:        request,
		entry:          run.ModelCall{ID: uuid.NewString(), Model: x.model, StartedAt: time.Now().UTC()},
		rate:           x.target.Entry.Price,
		promptEstimate: estimatePrompt(request.Body),
		write: func(entry run.ModelCall) error {
			entry.UpdatedAt = time.Now().UTC()
			if err := x.config.Ledger.Record(ctx, entry); err != nil {
				x.config.Log.Error("a model call was not recorded", "call", entry.ID, "error", err)
				return fmt.Errorf("record model call: %w", err)
			}
			return nil
		},
	}
	if x.model != x.target.Model {
		c.rate = x.config.Catalog.Lookup(x.model).Price
	}
	if x.model != x.asked {
		c.entry.InPlaceOf = x.asked
	}
	if len(x.targets) > 1 {
		c.entry.Credential = x.target.Source
	}
	return c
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
	usage := c.config.Catalog.CostAt(c.rate, tokens)
	if c.reportedMicros != nil {
		// What the provider says that it charges wins over any price list.
		usage.CostMicros = *c.reportedMicros
		usage.Estimated = false
		return usage
	}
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
	entry := c.entry
	entry.Usage = usage
	return c.write(entry)
}

// recordFinished saves the final cost of a call that got a successful response, and its failure if it had one.
// Only the first use has an effect.
func (c *call) recordFinished(failure *run.Failure) error {
	if c.finished {
		return nil
	}
	switch {
	case failure == nil && c.outputFinal:
		c.target.noteSuccess()
	case failure != nil && c.outputBytes > 0 && failure.Family == run.TransientUpstream:
		// It is too late to move this request, but the agent's next try can go to another target.
		c.target.noteFailure(failure, false)
	}
	return c.finish(c.usage(), failure)
}

// recordRejected finishes a call for which the provider charges nothing, and so takes back the estimate.
func (c *call) recordRejected(rejected *rejection) error {
	if rejected.fault == providererr.ContentFiltered {
		c.refused = true
		return c.finish(run.Usage{}, nil)
	}
	if c.earlier == nil || !c.blamesTarget(rejected) {
		return c.finish(run.Usage{}, rejected.failure)
	}
	// A run ends with the failure of its last call, so that one must tell the whole story. If any cause may pass, a recovery is worth it.
	combined := *rejected.failure
	combined.Message = c.earlier.Message + "; and " + combined.Message
	if c.earlier.Family == run.TransientUpstream {
		combined.Family = run.TransientUpstream
	}
	return c.finish(run.Usage{}, &combined)
}

func (c *call) finish(usage run.Usage, failure *run.Failure) error {
	c.finished = true
	c.failure = failure
	entry := c.entry
	entry.Usage = usage
	entry.Finished = true
	entry.Failure = failure
	entry.Refused = c.refused
	entry.Reply = c.replyFacts()
	return c.write(entry)
}

// noResponse finishes a call whose round trip failed with err. If sent is set, the provider had received the whole request.
func (c *call) noResponse(ctx context.Context, sent bool, err error) (*rejection, error) {
	if ctx.Err() == nil {
		rejected := c.unreachable(err)
		return rejected, c.recordRejected(rejected)
	}
	// The agent has disconnected. The provider still bills a prompt that it has read.
	if sent {
		return nil, errors.Join(ctx.Err(), c.recordFinished(nil))
	}
	return nil, errors.Join(ctx.Err(), c.finish(run.Usage{}, nil))
}

// inlineFailure returns the failure for an error that arrived inside a successful response. It is nil if none did, or if that is a refusal.
func (c *call) inlineFailure() *run.Failure {
	if c.errorEvent == nil || c.refused {
		return nil
	}
	return c.providerFailure(providererr.Classify(0, c.redactor.redactError(c.errorEvent)))
}

// estimateTokens assumes four bytes to a token, and rounds up.
func estimateTokens(bytes int) int64 { return int64(bytes+3) / 4 }

// estimatePrompt estimates the input tokens of a request from its size. A long stretch without
// separators is taken for an image or a document in base64, and counts only as much as a page of text.
func estimatePrompt(body []byte) int64 {
	const pageBytes = 6000
	isSeparator := func(b byte) bool { return b == ' ' || b == '"' || b == ',' || b == '\\' || b >= 0x80 }
	counted := len(body)
	// rest always starts after a separator. Looking back from a page ahead finds the next one without reading all that lies between.
	for rest := body; len(rest) > pageBytes; {
		last := pageBytes
		for last >= 0 && !isSeparator(rest[last]) {
			last--
		}
		if last >= 0 {
			rest = rest[last+1:]
			continue
		}
		stretch := slices.IndexFunc(rest, isSeparator)
		if stretch < 0 {
			stretch = len(rest)
		}
		counted -= stretch - pageBytes
		rest = rest[stretch:]
	}
	return estimateTokens(counted)
}
