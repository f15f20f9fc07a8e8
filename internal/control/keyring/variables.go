package keyring

import (
	"maps"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Environment returns the KEY=VALUE pairs that an adapter's settings add to a sandbox. It also returns the values
// that came from the server's environment, which must be treated as secrets. The variables that hold a model
// provider's credential are left out, since no provider key may enter a sandbox.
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
		setting := settings.Env[name]
		if strings.HasPrefix(setting, "$") && k.expand(setting) == "" {
			return unsetVariable(adapter, name, setting)
		}
	}
	return nil
}

func unsetVariable(adapter run.Adapter, name, reference string) error {
	return run.Invalidf("adapters.%s.env.%s in the team file is %s, which is empty or not set where dispatchd runs: "+
		"set it there and restart dispatchd, or remove the entry", adapter, name, reference)
}

// expand replaces a setting of the form $NAME or ${NAME} with that variable of the server's environment.
// It returns any other setting as it is.
func (k *Keyring) expand(value string) string {
	if name, ok := strings.CutPrefix(value, "$"); ok {
		return k.getenv(strings.Trim(name, "{}"))
	}
	return value
}
