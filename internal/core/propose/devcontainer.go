package propose

import (
	"cmp"
	"regexp"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"
)

var (
	// containerVariable matches a reference in devcontainer.json. Its group is the variable's name, if it is one of the environment.
	containerVariable = regexp.MustCompile(`\$\{(?:(?:localEnv|containerEnv):(\w+)[^}]*|(?:container|local)WorkspaceFolder)\}`)
	// literalDollar matches a dollar sign that starts no reference, and the character after it.
	literalDollar = regexp.MustCompile(`\$([^{]|$)`)
	needsRoot     = regexp.MustCompile(`\b(sudo|apt|apt-get|apk|dnf|yum|docker)\b`)
)

// devContainer takes a dev container's variables, and the commands with which it prepares the repo.
func (p *proposer) devContainer() {
	name := ".devcontainer/devcontainer.json"
	if !p.has(name) {
		name = ".devcontainer.json"
	}
	if !p.has(name) {
		return
	}
	plain, err := hujson.Standardize(append(p.read(name), '\n'))
	if err != nil {
		p.note("%s is not used, since it cannot be read: %v.", name, err)
		return
	}
	config := gjson.ParseBytes(plain)

	for _, key := range []string{"containerEnv", "remoteEnv"} {
		for variable, value := range config.Get(key).ForEach {
			if err := run.ValidateVariable(variable.Str, value.Str); err != nil {
				p.note("%s: %v.", name, err)
			} else if value.Type == gjson.String {
				p.setEnv(variable.Str, withOurVariables(literalDollar.ReplaceAllString(value.Str, "$$$$$1")))
			}
		}
	}
	for _, key := range []string{"onCreateCommand", "updateContentCommand", "postCreateCommand"} {
		for _, command := range commandsOf(config.Get(key)) {
			if needsRoot.MatchString(command) {
				p.note("%s of %s is left out, since a sandbox has no root: install what it installs on the server's machine.", key, name)
			} else {
				p.add(withOurVariables(command), "")
			}
		}
	}
	if config.Get("image").Exists() || config.Get("build").Exists() || config.Get("features").Exists() {
		p.note("The dev container's image and features are not used: a sandbox has the tools of the server's machine.")
	}
}

func withOurVariables(text string) string {
	return containerVariable.ReplaceAllStringFunc(text, func(reference string) string {
		return "${" + cmp.Or(containerVariable.FindStringSubmatch(reference)[1], "PWD") + "}"
	})
}

// commandsOf returns the shell lines of a dev container's command, which is a line, a list of words, or an object of either.
func commandsOf(command gjson.Result) []string {
	switch {
	case command.IsObject():
		var all []string
		for _, one := range command.ForEach {
			all = append(all, commandsOf(one)...)
		}
		return all
	case command.IsArray():
		var words []string
		for _, word := range command.Array() {
			words = append(words, word.String())
		}
		return []string{policy.Quote(words...)}
	case command.Str != "":
		return []string{command.Str}
	}
	return nil
}
