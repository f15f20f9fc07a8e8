package run

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on what a request, or a repo's file, adds to a sandbox.
const (
	MaxVariables     = 200
	MaxVariableBytes = 32 << 10
	MaxServices      = 20
	MaxForwards      = 20

	// MinSecretBytes is the length of the shortest value that can be masked. Shorter ones occur in too much ordinary text.
	MinSecretBytes = 6
	// MaxSecretBytes is the length of the longest value that a save can find in a file.
	MaxSecretBytes = 4096

	maxEnvBytes = 256 << 10
)

// GatewayPort is the loopback port at which a sandbox with a network of its own reaches its gateway.
// It is below the ephemeral range, and is no development server's default.
const GatewayPort = 29417

// CodeRepoFile is the code of a failure that a mistake in .dispatch.yaml causes.
const CodeRepoFile = "repoFile"

// The codes of the debug events about a run's environment.
const (
	// CodeNotice says that a part of the repo's set-up is not honoured, and why.
	CodeNotice = "notice"
	// CodeSetup carries the output of a setup command.
	CodeSetup = "setup"
	// CodeService says that a service has started, is ready or has ended. Name is the service's.
	CodeService = "service"
	// CodeMCPCall records a call that the gateway has passed on to an MCP server. Name is the tool's.
	CodeMCPCall = "mcpCall"
	// CodeHook reports a hook of the repo that failed, or had something to say.
	CodeHook = "hook"
)

// Environment is what a request adds to its run's sandbox. It holds no secret value.
type Environment struct {
	Env map[string]string `json:"env,omitempty"`
	// Secrets are the names of variables whose values come from the caller's keys or from the credential store.
	Secrets []string `json:"secrets,omitempty"`
	// Forward lists the ports of the host's loopback that the sandbox reaches under the same numbers.
	Forward []int `json:"forward,omitempty"`
	// Folder is the folder of the first repo from which the user asked, as a path from the repo's top.
	Folder string `json:"folder,omitempty"`
}

// AddsToSandbox reports whether the environment has anything that a sandbox can only get at its start.
func (e Environment) AddsToSandbox() bool {
	return len(e.Env) > 0 || len(e.Secrets) > 0 || len(e.Forward) > 0
}

// Validate checks the names and the limits. Its errors never repeat a value.
func (e Environment) Validate() error {
	if len(e.Env)+len(e.Secrets) > MaxVariables {
		return Invalidf("%d variables is over the limit of %d: set fewer", len(e.Env)+len(e.Secrets), MaxVariables)
	}
	total := 0
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		if err := ValidateVariable(name, e.Env[name]); err != nil {
			return err
		}
		total += len(e.Env[name])
	}
	if total > maxEnvBytes {
		return Invalidf("the variables are over the limit of %d KiB together: attach the long ones as files", maxEnvBytes>>10)
	}
	for _, name := range e.Secrets {
		if err := ValidateVariable(name, ""); err != nil {
			return err
		}
		if _, twice := e.Env[name]; twice {
			return Invalidf("%s is given both as a variable and as a secret: keep one", name)
		}
	}
	if e.Folder != "" && (!filepath.IsLocal(e.Folder) || strings.ContainsFunc(e.Folder, unicode.IsControl)) {
		return Invalidf("the folder %q is not inside the repo: give its path from the repo's top", Headline(e.Folder, 80))
	}
	return ValidateForwards(e.Forward)
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,199}$`)

// IsVariableName reports whether text has the form of an environment variable's name.
func IsVariableName(text string) bool { return variableName.MatchString(text) }

// reservedVariable matches the variables that lead an agent to its gateway, or that could turn off the gate on its tool calls.
var reservedVariable = regexp.MustCompile(`^(?:(?:DISPATCH|ANTHROPIC|CLAUDE|CODEX|OPENCODE|GEMINI)_.*|` +
	`OPENAI_(?:API_KEY|BASE_URL|MODEL)|GOOGLE_GEMINI_BASE_URL|GIT_CONFIG_(?:COUNT|GLOBAL|SYSTEM|KEY_.*|VALUE_.*)|(?i:https?_proxy|no_proxy)|HOME|TMPDIR)$`)

// ValidateVariable checks a variable that a user or a repo sets for a sandbox. Its errors never repeat the value.
func ValidateVariable(name, value string) error {
	switch {
	case !IsVariableName(name):
		name, _, _ = strings.Cut(name, "=")
		return Invalidf("%q is not a variable's name: use letters, digits and _ only", Headline(name, 40))
	case reservedVariable.MatchString(name):
		return Invalidf("%s cannot be set, since Dispatch and its agents use that name: pass the value under another", name)
	case len(value) > MaxVariableBytes || strings.ContainsRune(value, 0) || !utf8.ValidString(value):
		return Invalidf("the value of %s cannot be passed on: keep it to %d KiB of UTF-8 text, without NUL characters", name, MaxVariableBytes>>10)
	}
	return nil
}

// ValidateSecret checks that a secret's value can be masked wherever it appears.
func ValidateSecret(name, value string) error {
	switch {
	case len(strings.TrimSpace(value)) < MinSecretBytes:
		return Invalidf("the secret %s has fewer than %d characters, so it cannot be masked: make it longer, or pass it as a plain variable", name, MinSecretBytes)
	case len(value) > MaxSecretBytes || strings.ContainsRune(value, 0) || !utf8.ValidString(value):
		return Invalidf("the secret %s cannot be passed on: keep it to %d KiB of UTF-8 text, without NUL characters", name, MaxSecretBytes>>10)
	}
	return nil
}

// ValidatePort checks a port of a service, a forward or a preview.
func ValidatePort(port int) error {
	switch {
	case port < 1 || port > math.MaxUint16:
		return Invalidf("%d is not a port: choose from 1 to 65535", port)
	case port == GatewayPort:
		return Invalidf("port %d is that of the sandbox's gateway: choose another", port)
	}
	return nil
}

// ValidateListeningPort checks a port that something in a sandbox listens on. No process there may use a privileged one.
func ValidateListeningPort(port int) error {
	if port > 0 && port < 1024 {
		return Invalidf("nothing in a sandbox can listen on port %d: choose one from 1024 up", port)
	}
	return ValidatePort(port)
}

// ValidateForwards checks a list of forwarded ports.
func ValidateForwards(ports []int) error {
	if len(ports) > MaxForwards {
		return Invalidf("%d forwarded ports is over the limit of %d: list fewer", len(ports), MaxForwards)
	}
	for _, port := range ports {
		if err := ValidateListeningPort(port); err != nil {
			return err
		}
	}
	return nil
}

// Service is a program that runs in the sandbox beside the agent, such as a database or a dev server.
type Service struct {
	Name string `json:"name"`
	// Run is a shell command. Port, if it is set, is where the service accepts connections once it is ready.
	Run  string `json:"run"`
	Port int    `json:"port,omitempty"`
	// Dir is the command's working directory.
	Dir string `json:"dir,omitempty"`
}

// String names the service with its port.
func (s Service) String() string {
	if s.Port == 0 {
		return s.Name
	}
	return fmt.Sprintf("%s (port %d)", s.Name, s.Port)
}
