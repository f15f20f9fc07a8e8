package keyring

import (
	"maps"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Environment returns the KEY=VALUE pairs that an adapter's settings add to a sandbox, and the values among them
// that came from the server's environment, which are secrets. A provider's variables stay outside.
func (k *Keyring) Environment(adapter run.Adapter, settings team.AdapterSettings) (env, secrets []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(settings.Env)) {
		if credential.IsVariable(name) {
			continue
		}
		setting := settings.Env[name]
		value := k.expand(setting)
		if strings.HasPrefix(setting, "$") {
			if value == "" {
				return nil, nil, unsetVariable(adapter, name, setting)
			}
			secrets = append(secrets, value)
		}
		env = append(env, name+"="+value)
	}
	return env, secrets, nil
}

// checkVariables returns an error for the first $NAME in an adapter's settings that the server lacks.
func (k *Keyring) checkVariables(adapter run.Adapter, settings team.AdapterSettings) error {
	for _, name := range slices.Sorted(maps.Keys(settings.Env)) {
		if setting := settings.Env[name]; strings.HasPrefix(setting, "$") && k.expand(setting) == "" {
			return unsetVariable(adapter, name, setting)
		}
	}
	return nil
}

func unsetVariable(adapter run.Adapter, name, reference string) error {
	return run.Invalidf("adapters.%s.env.%s in the team file is %s, which is empty or not set where dispatchd runs: "+
		"set it there and restart dispatchd, or remove the entry", adapter, name, reference)
}

// expand reads a setting's $NAME from the server's environment. Any other value stands for itself.
func (k *Keyring) expand(value string) string {
	if name, ok := strings.CutPrefix(value, "$"); ok {
		return k.getenv(strings.Trim(name, "{}"))
	}
	return value
}
