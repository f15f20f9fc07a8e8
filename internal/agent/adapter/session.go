package adapter

import (
	"bytes"
	"regexp"
)

// SessionFormat describes how an agent keeps its conversations: each in one file of its home, to which it only adds lines of JSON.
// So the start of such a file is the conversation as it once was.
type SessionFormat struct {
	// folder is a pattern for the folder of the files.
	folder string
	// resultField holds the id of the call in a line with a tool's result.
	resultField string
}

// The formats of the agents whose sessions can be rewound.
var (
	HarnessSessions = SessionFormat{folder: ".dispatch-agent/sessions", resultField: "callId"}
	ClaudeSessions  = SessionFormat{folder: ".claude*/projects/*", resultField: "tool_use_id"}
)

// Glob returns the pattern for a session's file, from the agent's home.
func (f SessionFormat) Glob(sessionID string) string { return f.folder + "/" + sessionID + ".jsonl" }

// Rewind returns a session as it was once the given calls of one run had returned. Without any, that is before the run's opening.
// It returns nothing if the session has no such moment, or had no message by then.
func (f SessionFormat) Rewind(session []byte, runID string, returned []string) []byte {
	// The opening names its run. A line break in it is escaped.
	opening := bytes.Index(session, []byte(`Run: `+runID+`\n`))
	if opening < 0 {
		return nil
	}
	start := bytes.LastIndexByte(session[:opening], '\n') + 1
	if len(returned) == 0 {
		if !bytes.Contains(session[:start], []byte(`"message":`)) {
			return nil
		}
		return withoutStartNotes(session[:start])
	}

	wanted := map[string]bool{}
	for _, id := range returned {
		wanted[id] = true
	}
	result := regexp.MustCompile(`"` + f.resultField + `":"([^"]+)"`)
	offset, end := start, 0
	for line := range bytes.Lines(session[start:]) {
		offset += len(line)
		for _, match := range result.FindAllSubmatch(line, -1) {
			if id := string(match[1]); wanted[id] {
				delete(wanted, id)
				end = offset
			}
		}
		if len(wanted) == 0 {
			break
		}
	}
	return withoutStartNotes(session[:end])
}

// withoutStartNotes drops the lines in which Claude Code notes that a call has begun. It writes those ahead of other lines,
// so one may name a call from after the cut, which it would then put back into the conversation as interrupted.
func withoutStartNotes(session []byte) []byte {
	var kept []byte
	for line := range bytes.Lines(session) {
		if !bytes.HasPrefix(line, []byte(`{"type":"call-started"`)) {
			kept = append(kept, line...)
		}
	}
	return kept
}
