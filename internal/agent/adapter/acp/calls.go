package acp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/core/run"
)

// call is a tool call without its final result.
type call struct {
	description
	agentID sdk.ToolCallId
	// id is unique in the run, and number orders the calls.
	id     string
	number int
	// announced is set once the toolCall event is out.
	announced bool
	// held are requests for permission that wait for the call's arguments.
	held []gate
	// output is the latest report of a running call.
	output string
	denial string
}

func (c *codec) newCall(id sdk.ToolCallId) *call {
	c.callCount++
	c.uses[id]++
	t := &call{agentID: id, id: string(id), number: c.callCount}
	if c.uses[id] > 1 || id == "" || strings.Contains(t.id, "#") {
		t.id = fmt.Sprintf("%s#%d", id, t.number)
	}
	if c.preset.terse {
		t.name, _, _ = strings.Cut(string(id), "__")
	}
	c.calls[id] = t
	return t
}

// toolUpdate takes a tool_call, which opens a call, or a tool_call_update.
// While a call is pending its arguments still arrive in pieces, so its event waits.
func (c *codec) toolUpdate(u sdk.ToolCallUpdate, opens bool) {
	t := c.calls[u.ToolCallId]
	if t == nil {
		if !opens && c.uses[u.ToolCallId] > 0 {
			return // a late word about a call that is over
		}
		t = c.newCall(u.ToolCallId)
	}
	t.absorb(u)
	switch status, _ := u.Status.Value(); {
	case status == sdk.ToolCallStatusCompleted || status == sdk.ToolCallStatusFailed:
		text, failed := finalOutput(u)
		c.finish(t, cmp.Or(text, t.output), failed || status == sdk.ToolCallStatusFailed)
	case t.announced && !opens && status != sdk.ToolCallStatusPending:
		c.progress(t, contentText(u))
	case status == sdk.ToolCallStatusInProgress && (!opens || t.arguments != nil || c.preset.terse):
		c.announce(t)
		c.raiseHeld(t)
	}
}

func (c *codec) announce(t *call) {
	if t.announced {
		return
	}
	t.announced = true
	c.nextReply()
	action := c.action(&t.description)
	c.event(run.Event{
		Type: run.EventToolCall, ID: t.id, Name: action.Tool,
		Arguments: t.shownArguments(action), TimeoutMillis: t.timeoutMillis(action),
	})
}

// progress turns a report, which repeats the output so far or its tail, into a delta.
func (c *codec) progress(t *call, report string) {
	const anchorBytes = 256
	delta, grew := strings.CutPrefix(report, t.output)
	if !grew && len(t.output) > anchorBytes {
		if at := strings.LastIndex(report, t.output[len(t.output)-anchorBytes:]); at >= 0 {
			delta = report[at+anchorBytes:]
		}
	}
	if delta != "" {
		t.output = report
		c.event(run.Event{Type: run.EventToolResult, ID: t.id, Text: delta, Partial: true})
	}
}

func (c *codec) finish(t *call, text string, failed bool) {
	c.announce(t)
	for _, g := range t.held {
		c.write(g.cancel())
	}
	if failed && t.denial != "" {
		text = t.denial
	}
	delete(c.calls, t.agentID)
	c.nextReply()
	c.event(run.Event{Type: run.EventToolResult, ID: t.id, Text: text, IsError: failed})
}

// closeCalls gives every open call its result, oldest first.
func (c *codec) closeCalls() {
	for _, t := range slices.SortedFunc(maps.Values(c.calls), func(a, b *call) int { return a.number - b.number }) {
		c.finish(t, "Interrupted: the agent ended its turn before this call had a result.", true)
	}
}

// finalOutput prefers the raw output, since content is dressed up for an editor. A command that exits non-zero has failed.
func finalOutput(u sdk.ToolCallUpdate) (text string, failed bool) {
	raw, _ := u.RawOutput.Value()
	if json.Unmarshal(raw, &text) == nil && text != "" {
		return text, false
	}
	var fields struct {
		Output     string `json:"output"`
		Aggregated string `json:"aggregated_output"`
		Stdout     string `json:"stdout"`
		Stderr     string `json:"stderr"`
		Error      string `json:"error"`
		// ExitCode tells a command without output from output of an unknown shape.
		ExitCode *int `json:"exit_code"`
		Metadata struct {
			Exit int `json:"exit"`
		} `json:"metadata"`
	}
	readLoosely(raw, &fields)
	text = cmp.Or(fields.Output, fields.Aggregated, fields.Stdout+fields.Stderr, fields.Error, contentText(u))
	if text == "" && fields.ExitCode == nil {
		text = string(raw)
	}
	return text, fields.Metadata.Exit != 0
}

func contentText(u sdk.ToolCallUpdate) string {
	content, _ := u.Content.Value()
	var texts []string
	for _, item := range content {
		if item.Content != nil {
			texts = append(texts, textOf(item.Content.Content))
		}
	}
	return strings.Join(texts, "\n")
}

// readLoosely fills the fields that fit. Each tool shapes its own input and output, so a mismatch is no error.
func readLoosely(raw json.RawMessage, fields any) { _ = json.Unmarshal(raw, fields) }
