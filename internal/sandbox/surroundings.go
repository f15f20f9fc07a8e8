package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// The variables in which Command passes a command's surroundings to `dispatch-shim limit`.
const (
	// SurroundingsVariable holds them as JSON. An argument would not do, since any user can read those.
	SurroundingsVariable = "DISPATCH_SURROUNDINGS"
	// UserEnvPrefix starts the name of each variable whose value is a pair of Policy.UserEnv. The pairs are wrapped
	// this way so that they take effect only inside the sandbox, and not on the program that sets it up.
	UserEnvPrefix = "DISPATCH_SET_"
)

// Surroundings is what dispatch-shim sets up in a sandbox before it starts the sandbox's command.
type Surroundings struct {
	// Bridges lead from ports of the sandbox's loopback to Unix sockets of the server. The policy must mount their folders.
	Bridges []Bridge `json:"bridges,omitempty"`
	// Services start in this order, each once the one before it is ready.
	Services []run.Service `json:"services,omitempty"`
	// ServiceDir gets the folders of ServiceLogs and ServiceData.
	ServiceDir string `json:"serviceDir,omitempty"`
	// Secrets are masked in the services' logs.
	Secrets []string `json:"secrets,omitempty"`

	// Confine is put before the command line of each program that the shim starts, where the shim itself is outside the sandbox.
	// DoorFD is the descriptor on which the shim inherits its door, if it has one. This package sets both.
	Confine []string `json:"confine,omitempty"`
	DoorFD  int      `json:"doorFd,omitempty"`
}

// Bridge leads from a port to a socket.
type Bridge struct {
	Port   int    `json:"port"`
	Socket string `json:"socket"`
}

// ServiceLogs returns the folder that holds NAME.log for each service.
func ServiceLogs(serviceDir string) string { return filepath.Join(serviceDir, "logs") }

// ServiceData returns the folder that holds a folder for each service's own files.
func ServiceData(serviceDir string) string { return filepath.Join(serviceDir, "data") }

// OwnNetwork reports whether each sandbox has a loopback of its own. If not, services listen on the host's, and a
// forwarded port needs no bridge.
func (s *Sandbox) OwnNetwork() bool { return s.Enabled() && namespaces }

// SearchPath returns the PATH that a sandbox starts with.
func SearchPath() string { return strings.Join(searchPath(), string(filepath.ListSeparator)) }

// withServiceFolders makes the folders of a policy's services, and returns the policy with those mounted.
func (s *Sandbox) withServiceFolders(p Policy) (Policy, error) {
	if len(p.Surroundings.Services) == 0 {
		return p, nil
	}
	logs := ServiceLogs(p.Surroundings.ServiceDir)
	data := ServiceData(p.Surroundings.ServiceDir)
	if err := errors.Join(os.MkdirAll(logs, 0o700), os.MkdirAll(data, 0o700)); err != nil {
		return p, fmt.Errorf("make the services' folders: %w", err)
	}
	p.Writable = append(slices.Clone(p.Writable), data)
	// The shim writes the logs. Where it does that from outside the sandbox, nothing inside may put a link in their place.
	if s.OwnNetwork() {
		p.Writable = append(p.Writable, logs)
	} else {
		p.ReadOnly = append(slices.Clone(p.ReadOnly), logs)
	}
	return p, nil
}

// needsShim reports whether a command from Sandbox.Command has anything that `dispatch-shim limit` must set up.
func (p Policy) needsShim() bool {
	return len(p.UserEnv) > 0 || len(p.Surroundings.Bridges) > 0 || len(p.Surroundings.Services) > 0 || p.Door != nil
}

// shimVariables returns the variables that carry a command's surroundings and the user's variables to the shim.
func shimVariables(surroundings Surroundings, userEnv []string) ([]string, error) {
	encoded, err := json.Marshal(surroundings)
	if err != nil {
		return nil, fmt.Errorf("encode the command's surroundings: %w", err)
	}
	env := []string{SurroundingsVariable + "=" + string(encoded)}
	for i, pair := range userEnv {
		env = append(env, fmt.Sprintf("%s%04d=%s", UserEnvPrefix, i, pair))
	}
	return env, nil
}

// TakeSurroundings undoes shimVariables, inside the sandbox. It returns the surroundings, and the environment for the command.
func TakeSurroundings(environ []string) (surroundings Surroundings, env []string, err error) {
	var userEnv []string
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case name == SurroundingsVariable:
			err = json.Unmarshal([]byte(value), &surroundings)
		case strings.HasPrefix(name, UserEnvPrefix):
			userEnv = append(userEnv, value)
		default:
			env = append(env, pair)
		}
	}
	return surroundings, mergeEnv(env, userEnv), err
}
