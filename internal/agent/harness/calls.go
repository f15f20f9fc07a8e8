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
	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/agent/harness/tool"
	"github.com/dispatch/dispatch/internal/core/run"
)

// maxResultBytes bounds a result's text, whatever the tool.
const maxResultBytes = 128 << 10

// runCalls gives each call one result. Calls are gated in order, and run in
// order too, except that neighbouring concurrent ones overlap.
func (a *agent) runCalls(ctx context.Context, calls []*chat.Call) (err error) {
	var overlapping errgroup.Group
	defer func() { err = errors.Join(err, overlapping.Wait()) }()
	for _, call := range calls {
		job, mistake := a.prepare(*call)
		if !job.Concurrent {
			if err := overlapping.Wait(); err != nil {
				return err
			}
		}
		a.event(run.Event{
			Type: run.EventToolCall, ID: call.ID, Name: call.Name,
			Arguments: call.Object(), TimeoutMillis: job.Timeout.Milliseconds(),
		})
		if mistake == nil {
			answer, err := a.ask(ctx, adapter.Gate{ID: call.ID, CallID: call.ID, Action: job.Action})
			if err != nil {
				return err
			}
			if !answer.Allow {
				mistake = fmt.Errorf("this call was denied and did not run. %s", answer.Reason)
			}
		}
		switch {
		case mistake != nil:
			err = a.finish(*call, chat.Result{}, mistake)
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

func (a *agent) prepare(call chat.Call) (tool.Job, error) {
	t, ok := a.tools[call.Name]
	if !ok {
		return tool.Job{}, fmt.Errorf("there is no tool %q; the tools are %s", call.Name, strings.Join(slices.Sorted(maps.Keys(a.tools)), ", "))
	}
	return t.Prepare(call.Arguments)
}

func (a *agent) execute(ctx context.Context, call chat.Call, job tool.Job) error {
	result, err := job.Run(ctx, tool.Caller{ID: call.ID, Progress: func(text string) {
		a.event(run.Event{Type: run.EventToolResult, ID: call.ID, Name: call.Name, Text: text, Partial: true})
	}})
	if ctx.Err() != nil {
		return ctx.Err() // the call stays open, and a resumed session marks it interrupted
	}
	return a.finish(call, result, err)
}

// finish stores and reports a call's result. A tool's error is a result that the model can act on.
func (a *agent) finish(call chat.Call, result chat.Result, failed error) error {
	if failed != nil {
		result = chat.Result{Text: "Error: " + failed.Error(), IsError: true}
	}
	// One result takes at most a fifth of the context, so the model sees it before any compaction.
	limit := min(maxResultBytes, a.contextTokens()/5*bytesPerToken)
	result.CallID, result.Text = call.ID, run.Readable(run.Clip(result.Text, limit))
	if strings.TrimSpace(result.Text) == "" {
		result.Text = "(no output)"
	}
	if err := a.session.add(chat.Message{Blocks: []chat.Block{{Result: &result}}}); err != nil {
		return err
	}
	a.event(run.Event{Type: run.EventToolResult, ID: call.ID, Name: call.Name, Text: result.Text, IsError: result.IsError})
	return nil
}
