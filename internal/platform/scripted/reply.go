package scripted

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// object is JSON on its way out, in a provider's shape.
type object = map[string]any

// tool is a tool that the request offers.
type tool struct {
	name, namespace string
	schema          schema
}

type schema struct {
	Properties map[string]struct {
		Type        json.RawMessage `json:"type"`
		Description string          `json:"description"`
	} `json:"properties"`
}

// reply is a step, fitted to one request.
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
		r.calls = append(r.calls, toolCall{rand.Text(), offered.name, offered.namespace, arguments})
		written += len(arguments)
	}
	if r.Usage == (Usage{}) {
		r.Usage = Usage{Input: tokens(requestBytes), Output: tokens(written)}
	}
	if r.Usage.Omit || c.silentUsage {
		r.Usage = Usage{Omit: true}
	}
	return r, nil
}

func tokens(bytes int) int64 { return int64(bytes/4 + 1) }

// offered finds the tool that a name stands for. A name that matches none is called as it is, as a mistaken model would.
func (c *conversation) offered(name string) tool {
	for _, matches := range []func(tool) bool{
		func(t tool) bool { return t.name == name },
		func(t tool) bool {
			return strings.HasSuffix(t.name, "__"+name) || strings.HasSuffix(t.name, "dispatch_"+name)
		},
	} {
		if i := slices.IndexFunc(c.tools, matches); i >= 0 {
			return c.tools[i]
		}
	}
	return tool{name: name}
}

// shellCall takes the shape of its arguments from the shell tool's schema.
func (c *conversation) shellCall(step Step) Call {
	shell := tool{name: "bash"}
	for _, name := range []string{"bash", "Bash", "run_shell_command", "shell_command", "shell", "exec_command"} {
		if t := c.offered(name); slices.ContainsFunc(c.tools, func(o tool) bool { return o.name == t.name }) {
			shell = t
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

// halves splits arguments, so that a client has to join them.
func halves(arguments json.RawMessage) []string {
	runes := []rune(string(arguments))
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}
