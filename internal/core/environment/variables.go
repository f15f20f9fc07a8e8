package environment

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/team"
)

// reference matches $$, ${NAME}, ${NAME:-DEFAULT} or $NAME. Its groups are the name in braces, the default with its ":-", and the bare name.
var reference = regexp.MustCompile(`\$\$|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}|\$([A-Za-z_]\w*)`)

// Builtins are the variables that every sandbox has, and that a value may refer to. They are no secrets.
type Builtins struct {
	Path, Home string
	// Root is the repo's worktree.
	Root string
}

func (b Builtins) lookup(name string) (value string, found bool) {
	switch name {
	case "PATH":
		return b.Path, true
	case "HOME":
		return b.Home, true
	case "PWD", "CLAUDE_PROJECT_DIR", "workspaceFolder":
		return b.Root, true
	}
	return "", false
}

// eachReference replaces each reference in text by what replace returns for it. written is the reference itself.
// Without bare, $NAME counts only if it is the whole text, since the arguments of a command may hold a script.
func eachReference(text string, bare bool, replace func(name, fallback, written string) string) string {
	return reference.ReplaceAllStringFunc(text, func(written string) string {
		groups := reference.FindStringSubmatch(written)
		isBare := groups[1] == ""
		if written == "$$" || (isBare && !bare && written != text) {
			return written
		}
		return replace(groups[1]+groups[3], strings.TrimPrefix(groups[2], ":-"), written)
	})
}

// isPlain reports whether a name is that of a variable whose value refers to nothing.
func isPlain(name string, plain map[string]string) bool {
	value, set := plain[name]
	return set && !strings.Contains(strings.ReplaceAll(value, "$$", ""), "$")
}

// secretsIn names the secrets that a text refers to. Any variable is one, unless it is built in, is plain, or has a default.
func secretsIn(text string, bare bool, plain map[string]string) []string {
	var names []string
	eachReference(text, bare, func(name, fallback, _ string) string {
		if _, builtin := (Builtins{}).lookup(name); !builtin && !isPlain(name, plain) && fallback == "" {
			names = append(names, name)
		}
		return ""
	})
	return names
}

// withPlain fills in the references to plain variables, and those that have a default. It leaves the secrets and the builtins.
func withPlain(text string, bare bool, plain map[string]string) string {
	return eachReference(text, bare, func(name, fallback, written string) string {
		if _, builtin := (Builtins{}).lookup(name); builtin {
			return written
		}
		if isPlain(name, plain) {
			return plain[name]
		}
		return cmp.Or(fallback, written)
	})
}

// expand fills in the builtins and the secrets, and turns $$ into $. It is the last step.
func expand(text string, bare bool, builtins Builtins, secrets map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(written string) string {
		if written == "$$" && bare {
			return "$"
		}
		if !bare && !strings.HasPrefix(written, "${") && written != text {
			return written
		}
		return eachReference(written, true, func(name, _, _ string) string {
			if value, found := builtins.lookup(name); found {
				return value
			}
			return secrets[name]
		})
	})
}

// literal returns a text that expands to value.
func literal(value string) string { return strings.ReplaceAll(value, "$", "$$") }

// mapServer returns a server in which each text has gone through change. A shell line is left for the shell to expand.
func mapServer(server team.MCPServer, change func(text string, bare bool) string) team.MCPServer {
	mapValues := func(values map[string]string) map[string]string {
		changed := map[string]string{}
		for name, value := range values {
			changed[name] = change(value, true)
		}
		return changed
	}
	if !server.IsShellLine() {
		server.Command = change(server.Command, false)
	}
	server.Args = slices.Clone(server.Args)
	for i, argument := range server.Args {
		server.Args[i] = change(argument, false)
	}
	server.URL = change(server.URL, false)
	server.Env = mapValues(server.Env)
	server.Headers = mapValues(server.Headers)
	return server
}

func withVariables(server team.MCPServer, plain map[string]string) team.MCPServer {
	return mapServer(server, func(text string, bare bool) string { return withPlain(text, bare, plain) })
}

// secretsOfServer names the secrets that a server's definition refers to, sorted.
func secretsOfServer(server team.MCPServer, plain map[string]string) []string {
	var names []string
	if server.IsShellLine() {
		names = secretsIn(server.Command, false, plain)
	}
	mapServer(server, func(text string, bare bool) string {
		names = append(names, secretsIn(text, bare, plain)...)
		return text
	})
	slices.Sort(names)
	return slices.Compact(names)
}
