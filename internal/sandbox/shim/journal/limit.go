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

// minLineCost is roughly the size of a stored event without its text. Every line counts for at least this much, so that a
// flood of short lines cannot make too many events.
const minLineCost = 256

// OutputMeter counts an agent's stdout against its limit.
type OutputMeter struct {
	// Limit is zero if there is no limit.
	Limit run.Size
	used  run.Size
}

// Add counts a line. It returns a LimitHit for the first line that goes over the limit, and otherwise nil.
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

// Full reports whether the limit has been passed. The last line added, and every later one, must then be dropped.
func (m *OutputMeter) Full() bool { return m.Limit > 0 && m.used > m.Limit }
