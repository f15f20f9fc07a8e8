package tracing

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// maxBatchSpans is how many spans of model calls and tool calls go in one request.
const maxBatchSpans = 100

// batch is the next spans of one run.
type batch struct {
	db      store.Reader
	run     run.Run
	content *content

	spans []span
	// cursor and callIDs are to be stored once the spans have been sent.
	cursor  store.TraceCursor
	callIDs []string
	// last is set if the run has closed, and has no spans after these.
	last bool
}

// full reports whether the run may have more spans that are ready.
func (b *batch) full() bool { return len(b.spans) >= maxBatchSpans }

// readBatch makes the spans that follow a cursor. The run must have been read before this is called: if it had closed
// by then, all its events and calls had been stored too.
func (s *Service) readBatch(ctx context.Context, r run.Run, cursor store.TraceCursor) (*batch, error) {
	content, err := s.contentOf(r)
	if err != nil {
		return nil, err
	}
	b := &batch{db: s.config.DB.Reader, run: r, content: content, cursor: cursor}
	b.cursor.OpenCalls = slices.Clone(cursor.OpenCalls)

	if err := b.addModelCalls(ctx); err != nil {
		return nil, err
	}
	if err := b.addToolCalls(ctx); err != nil {
		return nil, err
	}
	if !r.Closed() || b.full() {
		return b, nil
	}
	b.last = true
	return b, b.addRun(ctx)
}

// addModelCalls adds the calls that have finished. Once the run has closed, the others never will, and are added too.
func (b *batch) addModelCalls(ctx context.Context) error {
	calls, err := b.db.UntracedCalls(ctx, b.run.ID, b.run.Closed(), maxBatchSpans)
	if err != nil {
		return err
	}
	for _, call := range calls {
		chat := chatSpan(b.run, call)
		b.content.addToChat(&chat, call)
		b.spans = append(b.spans, chat)
		b.callIDs = append(b.callIDs, call.ID)
	}
	return nil
}

// addToolCalls reads the events after the cursor, until they end or the batch is full.
func (b *batch) addToolCalls(ctx context.Context) error {
	for {
		page, err := b.db.EventsButText(ctx, b.run.ID, b.cursor.Seq)
		if err != nil {
			return err
		}

		for _, item := range page {
			if b.full() {
				return nil
			}
			var event run.Event
			if err := json.Unmarshal(item.JSON, &event); err != nil {
				return fmt.Errorf("decode event %d: %w", item.Seq, err)
			}
			if err := b.addEvent(ctx, event); err != nil {
				return err
			}
			b.cursor.Seq = item.Seq
		}

		if !page.Full() {
			return nil
		}
	}
}

// addEvent notes a tool call, or adds the span of the call that a result ends. A run that closes ends its open calls with results too.
func (b *batch) addEvent(ctx context.Context, event run.Event) error {
	if event.Type == run.EventToolCall {
		b.cursor.Steps++
		b.cursor.OpenCalls = append(b.cursor.OpenCalls, store.OpenToolCall{ID: event.ID, Seq: event.Seq, Step: b.cursor.Steps})
		return nil
	}
	if event.Type != run.EventToolResult || event.Partial {
		return nil
	}

	i := slices.IndexFunc(b.cursor.OpenCalls, func(open store.OpenToolCall) bool { return open.ID == event.ID })
	if i < 0 {
		return nil
	}
	open := b.cursor.OpenCalls[i]
	b.cursor.OpenCalls = slices.Delete(b.cursor.OpenCalls, i, i+1)

	call, err := b.db.Event(ctx, b.run.ID, open.Seq)
	if err != nil {
		return err
	}
	tool := toolSpan(b.run, open.Step, call, event)
	b.content.addToTool(&tool, call, event)
	b.spans = append(b.spans, tool)
	return nil
}

// addRun adds the spans of the closed run itself, and that of its chain if no recovery follows.
func (b *batch) addRun(ctx context.Context) error {
	agent := agentSpan(b.run)
	if err := b.content.addToAgent(ctx, b.db, &agent, b.run); err != nil {
		return err
	}
	b.spans = append(b.spans, startSpan(b.run), agent)

	if b.run.NextRunID != "" {
		return nil
	}
	first, err := b.db.Run(ctx, b.run.ChainID)
	if err != nil {
		return err
	}
	b.spans = append(b.spans, chainSpan(first, b.run))
	return nil
}
