package journal

import (
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
)

// LimitHit says that a run went over one of its limits, and what was done about it.
type LimitHit struct {
	Resource run.Resource `json:"resource"`
	// Text is for the agent and the user. The shim also writes it to the stderr of a tool that it kills.
	Text string `json:"text"`
	// Fatal means that the agent itself is being ended.
	Fatal bool `json:"fatal,omitempty"`
}

// minLineCost is about what a stored event takes besides its text. Counting it bounds the events of a flood of short lines.
const minLineCost = 256

// OutputMeter counts an agent's stdout against its limit.
type OutputMeter struct {
	// Limit is zero for none.
	Limit run.Size
	used  run.Size
}

// Add counts a line. It returns a hit for the first line that does not fit.
func (m *OutputMeter) Add(line []byte) *LimitHit {
	if m.Full() {
		return nil
	}
	m.used += run.Size(max(HeaderSize+len(line), minLineCost))
	if !m.Full() {
		return nil
	}
	return &LimitHit{
		Resource: run.ResourceOutput,
		Fatal:    true,
		Text:     fmt.Sprintf("Dispatch ended the agent: it went over its output limit of %s, and the rest was dropped. DISPATCH_RUN_OUTPUT raises the limit.", m.Limit),
	}
}

// Full reports whether the last line, and so each later one, must be dropped.
func (m *OutputMeter) Full() bool { return m.Limit > 0 && m.used > m.Limit }
