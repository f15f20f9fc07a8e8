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

// call is a tool call that has no final result yet.
type call struct {
	description
	agentID sdk.ToolCallId
	// id is unique in the run, and number orders the calls.
	id     string
	number int
	// announced is set once the toolCall event has been reported.
	announced bool
	// held are requests for permission that wait for the call's arguments.
	held []gate
	// output is the latest progress report of a running call.
	output string
	// pieces is the output so far of a command whose agent reports only what is new.
	pieces strings.Builder
	// denial, if set, says why the call was not allowed. It replaces the agent's own text in the result.
	denial string
}

// newCall starts to track a call. If the agent's ID is empty, reused, or could clash with one made here, the call's number is added to it.
func (c *codec) newCall(id sdk.ToolCallId) *call {
	c.callCount++
	c.uses[id]++
	toolCall := &call{agentID: id, id: string(id), number: c.callCount}
	if c.uses[id] > 1 || id == "" || strings.Contains(toolCall.id, "#") {
		toolCall.id = fmt.Sprintf("%s#%d", id, toolCall.number)
	}
	if c.preset.omitsRawInput {
		toolCall.name, _, _ = strings.Cut(string(id), "__")
	}
	c.calls[id] = toolCall
	return toolCall
}

// toolUpdate handles a tool_call, for which opens is set, or a tool_call_update. The arguments
// of a pending call may still be arriving in pieces, so it is announced only once it starts to run.
func (c *codec) toolUpdate(update sdk.ToolCallUpdate, opens bool) {
	toolCall := c.calls[update.ToolCallId]
	if toolCall == nil {
		if !opens && c.uses[update.ToolCallId] > 0 {
			return // This is a late update of a call that has finished.
		}
		toolCall = c.newCall(update.ToolCallId)
	}
	toolCall.merge(update)
	status, _ := update.Status.Value()
	piece := toolCall.addPiece(update)
	// The message that opens a call may say that it is running before it gives the arguments.
	argumentsKnown := !opens || toolCall.arguments != nil || c.preset.omitsRawInput
	switch {
	case status == sdk.ToolCallStatusCompleted || status == sdk.ToolCallStatusFailed:
		text, failed := finalOutput(update)
		c.finish(toolCall, cmp.Or(text, toolCall.pieces.String(), toolCall.output), failed || status == sdk.ToolCallStatusFailed)
	case toolCall.announced && piece != "":
		c.event(run.Event{Type: run.EventToolResult, ID: toolCall.id, Text: piece, Partial: true})
	case toolCall.announced && !opens && status != sdk.ToolCallStatusPending:
		c.progress(toolCall, contentText(update))
	case status == sdk.ToolCallStatusInProgress && argumentsKnown:
		c.announce(toolCall)
		c.raiseHeldGates(toolCall)
	}
}

// announce reports the toolCall event, once for each call.
func (c *codec) announce(toolCall *call) {
	if toolCall.announced {
		return
	}
	toolCall.announced = true
	c.nextReply()
	action := c.action(&toolCall.description)
	c.event(run.Event{
		Type: run.EventToolCall, ID: toolCall.id, Name: action.Tool,
		Arguments: toolCall.shownArguments(action), TimeoutMillis: toolCall.timeoutMillis(action),
	})
}

// progress reports the new part of a running call's output. Each report repeats either all the output so far
// or only its tail. In the second case, the new part starts after the last bytes of the previous report.
func (c *codec) progress(toolCall *call, report string) {
	const anchorBytes = 256
	delta, grew := strings.CutPrefix(report, toolCall.output)
	if !grew && len(toolCall.output) > anchorBytes {
		if at := strings.LastIndex(report, toolCall.output[len(toolCall.output)-anchorBytes:]); at >= 0 {
			delta = report[at+anchorBytes:]
		}
	}
	if delta != "" {
		toolCall.output = report
		c.event(run.Event{Type: run.EventToolResult, ID: toolCall.id, Text: delta, Partial: true})
	}
}

// finish reports a call's result, and cancels any of its requests for permission that were never raised.
func (c *codec) finish(toolCall *call, text string, failed bool) {
	c.announce(toolCall)
	for _, g := range toolCall.held {
		c.write(g.cancel())
	}
	if failed && toolCall.denial != "" {
		text = toolCall.denial
	}
	delete(c.calls, toolCall.agentID)
	c.nextReply()
	c.event(run.Event{Type: run.EventToolResult, ID: toolCall.id, Text: text, IsError: failed})
}

// closeCalls reports every call that is still open as interrupted, oldest first.
func (c *codec) closeCalls() {
	open := slices.SortedFunc(maps.Values(c.calls), func(a, b *call) int { return a.number - b.number })
	for _, toolCall := range open {
		c.finish(toolCall, "Interrupted: the agent ended its turn before this call had a result.", true)
	}
}

// finalOutput returns the text of a call's result, and whether its metadata holds an exit status other than zero.
// It prefers rawOutput, in any of the agents' shapes, because content is formatted for display in an editor.
func finalOutput(update sdk.ToolCallUpdate) (text string, failed bool) {
	raw, _ := update.RawOutput.Value()
	if json.Unmarshal(raw, &text) == nil && text != "" {
		return text, false
	}
	var fields struct {
		Output     string `json:"output"`
		Aggregated string `json:"aggregated_output"`
		Stdout     string `json:"stdout"`
		Stderr     string `json:"stderr"`
		Error      string `json:"error"`
		// ExitCode distinguishes a command that printed nothing from a rawOutput of an unknown shape.
		ExitCode *int `json:"exit_code"`
		Metadata struct {
			Exit int `json:"exit"`
		} `json:"metadata"`
		// Result is that of an MCP call in Codex's form.
		Result struct {
			Content []sdk.ContentBlock `json:"content"`
		} `json:"result"`
	}
	readLoosely(raw, &fields)
	for _, block := range fields.Result.Content {
		fields.Output += textOf(block)
	}
	text = cmp.Or(fields.Output, fields.Aggregated, fields.Stdout+fields.Stderr, fields.Error, contentText(update))
	if text == "" && fields.ExitCode == nil {
		text = string(raw)
	}
	return text, fields.Metadata.Exit != 0
}

// wholeOutput starts a piece that holds all of a command's output. codex_launcher.js sends that at the end.
const wholeOutput = "\x00whole\x00"

// addPiece takes the next piece of a command's output, which Codex puts in an update's metadata. It returns what is new.
func (toolCall *call) addPiece(update sdk.ToolCallUpdate) string {
	var piece struct {
		Data string `json:"data"`
	}
	meta, _ := update.Meta.Value()
	readLoosely(meta["terminal_output_delta"], &piece)
	if whole, isWhole := strings.CutPrefix(piece.Data, wholeOutput); isWhole {
		toolCall.pieces.Reset()
		toolCall.pieces.WriteString(whole)
		return ""
	}
	// An event holds no more than this.
	if toolCall.pieces.Len() < run.MaxEventBytes {
		toolCall.pieces.WriteString(piece.Data)
	}
	return piece.Data
}

func contentText(update sdk.ToolCallUpdate) string {
	content, _ := update.Content.Value()
	var texts []string
	for _, item := range content {
		if item.Content != nil {
			texts = append(texts, textOf(item.Content.Content))
		}
	}
	return strings.Join(texts, "\n")
}

// readLoosely decodes the fields that fit, and ignores the rest. Each tool has its own shape of input and output, so a mismatch is not an error.
func readLoosely(raw json.RawMessage, fields any) { _ = json.Unmarshal(raw, fields) }
