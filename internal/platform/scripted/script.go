// Package scripted is a fake language model that answers from a script, for tests and the demo.
// It serves the Anthropic Messages, OpenAI Chat Completions, OpenAI Responses and Gemini APIs.
//
// Which reply a request gets depends only on the conversation in that request, so concurrent runs, retries and
// resumed sessions can share one Model. All that it remembers is which faults it has served and which held replies were released.
package scripted

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"go.yaml.in/yaml/v3"
)

// These are the replies to requests that no step of the script answers.
const (
	// EndText answers a conversation that is past its scene's last step, or has no scene.
	EndText = "Done."
	// SideText answers a request that offers or allows no tools, such as one for a title or a summary.
	SideText = "A scripted summary."
)

// Script configures a Model: the key and model names that it accepts, and its replies.
type Script struct {
	// Key, if set, is the only key accepted.
	Key string `yaml:"key"`
	// Models, if set, are the only model names known.
	Models []string `yaml:"models"`
	Scenes []Scene  `yaml:"scenes"`
}

// Scene is the series of replies to one prompt. A request belongs to the scene whose When occurs in its latest
// matching user text. The number of assistant turns since that text selects the step.
type Scene struct {
	// When is a substring of a user text. Empty makes the scene the catch-all,
	// whose steps count from the start of the conversation.
	When  string `yaml:"when"`
	Steps []Step `yaml:"steps"`
}

// Step is one reply. Thinking and Text stream a word at a time.
type Step struct {
	Thinking string `yaml:"thinking"`
	Text     string `yaml:"text"`
	// Shell is a command, run through whichever shell tool the request offers.
	Shell          string `yaml:"shell"`
	TimeoutSeconds int    `yaml:"timeoutSeconds"`
	Calls          []Call `yaml:"calls"`
	// Repeat is how many turns in a row get this reply. Zero means one.
	Repeat int `yaml:"repeat"`
	// Refuse marks the reply as a refusal on safety grounds.
	Refuse bool `yaml:"refuse"`
	// Usage is the token count to report. If it is zero, one token is reported for every four bytes of the request and the reply.
	Usage Usage `yaml:"usage"`
	// Delay is the pause before each chunk of the reply.
	Delay time.Duration `yaml:"delay"`
	// Hold blocks the reply after its first text chunk, until Model.Release is given this name.
	Hold string `yaml:"hold"`
	// Faults are served in order, once each, before the step succeeds.
	Faults []Fault `yaml:"faults"`
}

// Call is a tool call.
type Call struct {
	// Name is the tool's name. It also matches an offered tool that has an MCP prefix, such as mcp__dispatch__NAME or dispatch_NAME.
	Name      string         `yaml:"name"`
	Arguments map[string]any `yaml:"arguments"`
}

// Usage is the token counts that a reply reports. The counts do not overlap. Each API adds them up as the real one does.
type Usage struct {
	Input     int64 `yaml:"input"`
	Output    int64 `yaml:"output"`
	Reasoning int64 `yaml:"reasoning"`
	CacheRead int64 `yaml:"cacheRead"`
	// CacheWrite and CacheWriteHour are reported on Anthropic Messages only.
	CacheWrite     int64 `yaml:"cacheWrite"`
	CacheWriteHour int64 `yaml:"cacheWriteHour"`
	// Omit leaves usage out of the reply, as some local servers do.
	Omit bool `yaml:"omit"`
}

// Fault is one way for a request to fail. Set one of Status, Overflow, Cut and StreamError.
type Fault struct {
	// Status is an HTTP error status. Code and Message replace those that the API gives with it.
	Status  int    `yaml:"status"`
	Code    string `yaml:"code"`
	Message string `yaml:"message"`
	// RetryAfter is the wait that the error response asks for. It is rounded up to whole seconds.
	RetryAfter time.Duration `yaml:"retryAfter"`
	// Overflow says that the prompt exceeds the context window.
	Overflow bool `yaml:"overflow"`
	// Cut drops the connection half way through the reply.
	Cut bool `yaml:"cut"`
	// StreamError ends the stream half way with an error event. Without streaming it is a 500.
	StreamError bool `yaml:"streamError"`
	// Always serves this fault to every later request for the step.
	Always bool `yaml:"always"`
}

// Parse reads a script in YAML. An unknown key is an error.
func Parse(text []byte) (Script, error) {
	var script Script
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&script); err != nil && !errors.Is(err, io.EOF) {
		return Script{}, fmt.Errorf("model script: %w", err)
	}
	return script, nil
}
