package scripted

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// object is a JSON object in a response. Responses are written out by hand and not with the providers' SDK types,
// so that they test the clients independently, and can state null and empty fields exactly as the real APIs do.
type object = map[string]any

// tool is a tool that the request offers.
type tool struct {
	name, namespace string
	schema          schema
}

// schema is the part of a tool's JSON schema that shellCall needs.
type schema struct {
	Properties map[string]struct {
		Type        json.RawMessage `json:"type"`
		Description string          `json:"description"`
	} `json:"properties"`
}

// reply is a step with the details that depend on the request filled in: ids, tool names and usage.
type reply struct {
	Step
	id, model string
	calls     []toolCall
}

type toolCall struct {
	id, name, namespace string
	arguments           json.RawMessage
}

func newReply(step Step, c *conversation, requestBytes int) (reply, error) {
	r := reply{Step: step, id: rand.Text(), model: c.model}
	calls := step.Calls
	if step.Shell != "" {
		calls = append([]Call{c.shellCall(step)}, calls...)
	}
	written := len(step.Thinking) + len(step.Text)
	for _, call := range calls {
		if call.Arguments == nil {
			call.Arguments = object{}
		}
		arguments, err := json.Marshal(call.Arguments)
		if err != nil {
			return reply{}, fmt.Errorf("the script's arguments for %s are not JSON: %w", call.Name, err)
		}
		offered := c.offered(call.Name)
		r.calls = append(r.calls, toolCall{id: rand.Text(), name: offered.name, namespace: offered.namespace, arguments: arguments})
		written += len(arguments)
	}
	if r.Usage == (Usage{}) {
		r.Usage = Usage{Input: tokens(requestBytes), Output: tokens(written)}
	}
	if r.Usage.Omit || c.omitUsage {
		r.Usage = Usage{Omit: true}
	}
	return r, nil
}

// tokens estimates the number of tokens in so many bytes.
func tokens(bytes int) int64 { return int64(bytes/4 + 1) }

// offered returns the offered tool that a name in the script refers to: an exact match, or else one with an MCP prefix.
// If there is none, it returns a tool of that very name, so that a script can make the model call a tool that does not exist.
func (c *conversation) offered(name string) tool {
	if found, ok := c.findTool(name); ok {
		return found
	}
	return tool{name: name}
}

func (c *conversation) findTool(name string) (tool, bool) {
	for _, candidate := range c.tools {
		if candidate.name == name {
			return candidate, true
		}
	}
	for _, candidate := range c.tools {
		if strings.HasSuffix(candidate.name, "__"+name) || strings.HasSuffix(candidate.name, "dispatch_"+name) {
			return candidate, true
		}
	}
	// OpenCode and Gemini CLI join a server's name to a tool's with one underscore.
	for _, candidate := range c.tools {
		if strings.HasSuffix(candidate.name, "_"+name) {
			return candidate, true
		}
	}
	return tool{}, false
}

// shellCall turns Step.Shell into a call of the client's shell tool. Each agent names that tool and its arguments
// differently, so the arguments are built from the tool's schema.
func (c *conversation) shellCall(step Step) Call {
	shell := tool{name: "bash"}
	for _, name := range []string{"bash", "Bash", "run_shell_command", "shell_command", "shell", "exec_command"} {
		if found, ok := c.findTool(name); ok {
			shell = found
			break
		}
	}
	arguments := object{"command": step.Shell}
	for name, property := range shell.schema.Properties {
		switch {
		case name == "cmd":
			delete(arguments, "command")
			arguments[name] = step.Shell
		case name == "command" && strings.EqualFold(string(property.Type), `"array"`):
			arguments[name] = []string{"bash", "-c", step.Shell}
		case name == "description":
			arguments[name] = "Run a scripted command"
		case step.TimeoutSeconds > 0 && (strings.HasPrefix(name, "timeout") || name == "yield_time_ms"):
			arguments[name] = step.TimeoutSeconds
			if strings.HasSuffix(strings.ToLower(name), "ms") || strings.Contains(property.Description, "millisecond") {
				arguments[name] = step.TimeoutSeconds * 1000
			}
		}
	}
	return Call{Name: shell.name, Arguments: arguments}
}

// words splits text into the chunks of a stream.
func words(text string) []string {
	return slices.DeleteFunc(strings.SplitAfter(text, " "), func(word string) bool { return word == "" })
}

// halves splits a tool call's arguments into two chunks, to test that the client joins them.
func halves(arguments json.RawMessage) []string {
	runes := []rune(string(arguments))
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}
