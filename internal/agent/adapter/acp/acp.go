// Package acp is the adapter for agents that speak the Agent Client Protocol.
//
// Launch.Command is a preset's name or any command line (see acpagent.Resolve). A preset configures
// its agent to need no network other than the gateway, and to ask for permission before every tool call.
package acp

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
)

// Adapter starts an ACP agent and translates its JSON-RPC.
type Adapter struct{}

// Process describes how to start the agent. It returns a *run.InvalidError if the program is missing or cannot use the model.
func (Adapter) Process(launch adapter.Launch) (adapter.Process, error) {
	agent := acpagent.Resolve(launch.Command)
	preset := presets[agent.Preset]
	argv := agent.Argv
	if len(argv) == 0 {
		return adapter.Process{}, run.Invalidf(
			"the acp adapter needs a command: give one of %s, or the command line of an ACP agent", strings.Join(acpagent.Presets(), ", "))
	}
	if !slices.Contains(agent.Providers, launch.Model.Provider()) {
		return adapter.Process{}, run.Invalidf(
			"%s cannot run %q: choose a model such as %s/NAME, or another agent", argv[0], launch.Model, agent.Providers[0])
	}
	program, err := locate(argv[0])
	if err == nil && preset.check != nil {
		err = preset.check(program)
	}
	if err != nil {
		return adapter.Process{}, run.Invalidf("cannot start the ACP agent: %v; %s", err, preset.remedy)
	}

	setup := preset.configure(launch)
	argv = slices.Concat([]string{program}, argv[1:])
	// The sandbox needs the program, and any file among its arguments, such as an interpreter's script.
	mounts := []string{packageOf(program)}
	for i := 1; i < len(argv); i++ {
		if file, ok := hostFile(argv[i]); ok {
			argv[i] = file
			mounts = append(mounts, packageOf(file))
		}
	}
	argv = append(argv, setup.args...)
	if setup.prelude != "" {
		argv = append([]string{proc.Shell, "-ec", setup.prelude + `exec "$@"`, launch.ConfigDir}, argv...)
	}
	return adapter.Process{
		Argv:   argv,
		Env:    append(providerEnv(launch), setup.env...),
		Files:  setup.files,
		Mounts: slices.Compact(mounts),
	}, nil
}

// Codec returns a translator at the start of the handshake.
func (Adapter) Codec(launch adapter.Launch) adapter.Codec {
	agent := acpagent.Resolve(launch.Command)
	return newCodec(launch, presets[agent.Preset])
}

// locate returns the program's real path. The python of a virtual environment is left as a
// symbolic link, because it finds the environment's packages by the link's location.
func locate(name string) (string, error) {
	if name != filepath.Base(name) && !filepath.IsAbs(name) {
		return "", fmt.Errorf("%q is a relative path", name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	if venvOf(path) != "" {
		return path, nil
	}
	return filepath.EvalSymlinks(path)
}

// hostFile returns the real path of an argument that names a file, such as an interpreter's script.
func hostFile(argument string) (string, bool) {
	// A path under /dev or /proc means something else inside the sandbox than it does here.
	if !filepath.IsAbs(argument) || strings.HasPrefix(argument, "/dev/") || strings.HasPrefix(argument, "/proc/") {
		return "", false
	}
	path, err := filepath.EvalSymlinks(argument)
	if err != nil {
		return "", false
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", false
	}
	return path, info.Mode().IsRegular()
}

// packageOf returns what holds a program and its dependencies: the outermost
// node_modules, a Python virtual environment, or else the file alone.
func packageOf(program string) string {
	const modules = string(filepath.Separator) + "node_modules"
	if before, _, found := strings.Cut(program, modules+string(filepath.Separator)); found {
		return before + modules
	}
	return cmp.Or(venvOf(program), program)
}

// venvOf returns the Python virtual environment whose bin folder holds the program, or "".
func venvOf(program string) string {
	venv := filepath.Dir(filepath.Dir(program))
	if _, err := os.Stat(filepath.Join(venv, "pyvenv.cfg")); err != nil {
		return ""
	}
	return venv
}

// providerEnv sets the variables by which most agents choose their API, so that an agent without a preset finds the gateway too.
func providerEnv(launch adapter.Launch) []string {
	url, key, model := "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_MODEL"
	switch launch.Model.Provider() {
	case run.OpenAI:
		url, key, model = "OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"
	case run.Gemini:
		url, key, model = "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "GEMINI_MODEL"
	case run.Anthropic:
	}
	return []string{url + "=" + baseURL(launch), key + "=" + launch.Token, model + "=" + launch.Model.Name()}
}

// baseURL returns the gateway's URL for the run's provider, in the form that the provider's own SDK expects.
func baseURL(launch adapter.Launch) string {
	if launch.Model.Provider() == run.OpenAI {
		return launch.Gateway + "/openai/v1"
	}
	return launch.Gateway + "/" + string(launch.Model.Provider())
}
