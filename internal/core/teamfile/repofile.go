package teamfile

import (
	"bytes"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/yamltext"
	"go.yaml.in/yaml/v3"
)

// RepoFileName is the name of a repo's own settings, at its top.
const RepoFileName = ".dispatch.yaml"

// MaxRepoFileBytes limits the size of that file.
const MaxRepoFileBytes = 256 << 10

// RepoFile is the content of a repo's .dispatch.yaml.
type RepoFile struct {
	// Setup prepares a new worktree, and Check tells whether the work in it is good. Both are shell commands.
	Setup, Check string
	// Carry lists ignored files and folders of the user's checkout that a worktree gets too.
	Carry []string
	// Env holds variables. A value may refer to secrets, as $NAME or ${NAME}.
	Env map[string]string
	// Services are in the order in which they are written, and start in that order.
	Services []run.Service
	MCP      map[string]team.MCPServer
	Network  team.Network
	// Forward lists ports of the host's loopback.
	Forward []int
	Limits  RepoLimits
}

// RepoLimits are the limits that a repo asks for. A zero field asks for nothing.
type RepoLimits struct {
	Memory      run.Size
	Silence     run.Duration
	BudgetCents int64
}

// LoadRepoFile parses and validates a repo's file. name is what its errors call it. The error is as that of Load.
func LoadRepoFile(name string, data []byte) (RepoFile, error) {
	if len(data) > MaxRepoFileBytes {
		return RepoFile{}, yamltext.Errorf(name, 1, "the file is over the limit of %d KiB: move its long commands to scripts", MaxRepoFileBytes>>10)
	}
	r, root, err := newReader(name, data)
	if err != nil {
		return RepoFile{}, err
	}
	var file RepoFile
	file.fields().read(value{reader: r}.child("", root.Line, root))
	if err := r.verdict(file.problems()); err != nil {
		return RepoFile{}, err
	}
	return file, nil
}

// Export returns the file as YAML.
func (f RepoFile) Export() ([]byte, error) {
	root := f.fields().write()
	if root == nil {
		return nil, nil
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(root), encoder.Close())
	return out.Bytes(), err
}

func (f *RepoFile) fields() fields {
	host := func(entry *string) binding { return normalized(entry, lower) }
	return fields{
		{"setup", shellLines(&f.Setup)},
		{"check", shellLines(&f.Check)},
		{"carry", list(&f.Carry, text)},
		{"env", dictionary(&f.Env, strings.TrimSpace, verbatim)},
		{"services", services(&f.Services)},
		{"mcp", mcpServers(&f.MCP)},
		{"network", fields{
			{"allow", list(&f.Network.Allow, host)},
			{"deny", list(&f.Network.Deny, host)},
			{"forward", list(&f.Forward, number)},
		}.object()},
		{"limits", fields{
			{"memory", size(&f.Limits.Memory)},
			{"silence", silence(&f.Limits.Silence)},
			{"budget", dollars(&f.Limits.BudgetCents)},
		}.object()},
	}
}

// shellLines binds a shell command. It may be written as a list of commands, which run in order until one fails.
func shellLines(command *string) binding {
	asText := text(command)
	return binding{write: asText.write, read: func(v value) {
		if v.node.Kind != yaml.SequenceNode {
			asText.read(v)
			return
		}
		var commands []string
		list(&commands, text).read(v)
		for i, one := range commands {
			if len(commands) > 1 && strings.ContainsAny(one, ";#&|\n") {
				commands[i] = "{ " + one + "\n}"
			}
		}
		*command = strings.Join(commands, " && ")
	}}
}

// services binds a mapping from names to services, and keeps its order. A service with no port may be just its command.
func services(all *[]run.Service) binding {
	bind := func(s *run.Service) fields { return fields{{"run", shellLines(&s.Run)}, {"port", number(&s.Port)}} }
	return binding{
		read: func(v value) {
			for _, e := range v.entries(strings.TrimSpace) {
				service := run.Service{Name: e.key}
				written := v.child(v.path.key(e.key), e.written.Line, e.node)
				if written.node.Kind == yaml.ScalarNode {
					text(&service.Run).read(written)
				} else {
					bind(&service).read(written)
				}
				*all = append(*all, service)
			}
		},
		write: func() *yaml.Node {
			var content []*yaml.Node
			for _, service := range *all {
				content = append(content, textNode(service.Name), orNull(bind(&service).write()))
			}
			return collection(yaml.MappingNode, content)
		},
	}
}

func size(s *run.Size) binding {
	return scalar(func(written string) error { return s.UnmarshalText([]byte(written)) }, func() *yaml.Node {
		if *s == 0 {
			return nil
		}
		written, _ := s.MarshalText() // It never fails.
		return textNode(string(written))
	})
}

var serviceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$`)

func (f RepoFile) problems() []problem {
	var c checker
	if c.within("env", len(f.Env), run.MaxVariables) {
		for _, name := range slices.Sorted(maps.Keys(f.Env)) {
			c.check(place("env").key(name), run.ValidateVariable(name, f.Env[name]))
		}
	}
	c.require(!strings.ContainsRune(f.Setup+f.Check, 0), "setup", "a command cannot hold a NUL character")
	c.services(f.Services, f.Forward)
	c.mcpServers("mcp", f.MCP)
	c.network("network", f.Network)
	c.check("network.forward", run.ValidateForwards(f.Forward))
	c.require(f.Limits.Memory == 0 || f.Limits.Memory >= run.MinMemory, "limits.memory", "no agent starts in less than %s of memory", run.MinMemory)
	if f.Limits.Silence != 0 {
		c.check("limits.silence", checkSilence(f.Limits.Silence))
	}
	return c.problems
}

func (c *checker) services(all []run.Service, forwarded []int) {
	if !c.within("services", len(all), run.MaxServices) {
		return
	}
	taken := slices.Clone(forwarded)
	for _, service := range all {
		at := place("services").key(service.Name)
		c.require(serviceName.MatchString(service.Name), at, "%s cannot be a service's name: use up to 40 letters, digits and hyphens", quoted(service.Name))
		c.require(service.Run != "", at.key("run"), `the service %s has no command: write "run: COMMAND" below it`, quoted(service.Name))
		if service.Port == 0 {
			continue
		}
		c.check(at.key("port"), run.ValidateListeningPort(service.Port))
		c.require(!slices.Contains(taken, service.Port), at.key("port"), "port %d is used twice: give each service and forward its own", service.Port)
		taken = append(taken, service.Port)
	}
}
