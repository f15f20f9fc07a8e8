package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/tool"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// maxResultBytes limits the text of any tool's result.
const maxResultBytes = 128 << 10

// runCalls gives each call exactly one result. It asks for permission in order, and also runs the
// calls in order, except that consecutive calls of a Concurrent tool run at the same time.
func (a *agent) runCalls(ctx context.Context, calls []*chat.Call) (err error) {
	var overlapping errgroup.Group
	defer func() { err = errors.Join(err, overlapping.Wait()) }()
	for _, call := range calls {
		job, callErr := a.prepare(*call)
		if !job.Concurrent {
			if err := overlapping.Wait(); err != nil {
				return err
			}
		}
		a.event(run.Event{
			Type: run.EventToolCall, ID: call.ID, Name: call.Name,
			Arguments: call.Object(), TimeoutMillis: job.Timeout.Milliseconds(),
		})
		if callErr == nil {
			answer, err := a.ask(ctx, adapter.Gate{ID: call.ID, CallID: call.ID, Action: job.Action})
			if err != nil {
				return err
			}
			if !answer.Allow {
				callErr = fmt.Errorf("this call was denied and did not run. %s", answer.Reason)
			}
		}
		switch {
		case callErr != nil:
			err = a.finish(*call, chat.Result{}, callErr)
		case job.Concurrent:
			overlapping.Go(func() error { return a.execute(ctx, *call, job) })
		default:
			err = a.execute(ctx, *call, job)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// prepare validates a call. Its error is for the model to correct.
func (a *agent) prepare(call chat.Call) (tool.Job, error) {
	known, ok := a.tools[call.Name]
	if !ok {
		return tool.Job{}, fmt.Errorf("there is no tool %q; the tools are %s", call.Name, strings.Join(slices.Sorted(maps.Keys(a.tools)), ", "))
	}
	return known.Prepare(call.Arguments)
}

// execute runs a permitted call, and streams its output as partial results.
func (a *agent) execute(ctx context.Context, call chat.Call, job tool.Job) error {
	result, err := job.Run(ctx, tool.Caller{ID: call.ID, Progress: func(text string) {
		a.event(run.Event{Type: run.EventToolResult, ID: call.ID, Name: call.Name, Text: text, Partial: true})
	}})
	if ctx.Err() != nil {
		return ctx.Err() // The call stays open, and a resumed session marks it as interrupted.
	}
	return a.finish(call, result, err)
}

// finish stores and reports a call's result. If the call failed, the error becomes the result, so that the model can react to it.
func (a *agent) finish(call chat.Call, result chat.Result, failed error) error {
	if failed != nil {
		result = chat.Result{Text: "Error: " + failed.Error(), IsError: true}
	}
	// A result may take a fifth of the context at most, so that the model sees it before a compaction can remove it.
	limit := min(maxResultBytes, a.contextTokens()/5*bytesPerToken)
	result.CallID = call.ID
	result.Text = run.Readable(run.Clip(result.Text, limit))
	if result.Image != nil && a.launch.Traits.Blind() {
		result.Image = nil
		result.Text += chat.ImageOmitted
	}
	if strings.TrimSpace(result.Text) == "" {
		result.Text = "(no output)"
	}
	if err := a.session.add(chat.Message{Blocks: []chat.Block{{Result: &result}}}); err != nil {
		return err
	}
	a.event(run.Event{Type: run.EventToolResult, ID: call.ID, Name: call.Name, Text: result.Text, IsError: result.IsError})
	return nil
}
