package policy

import (
	"slices"
	"strings"
)

// gitCommand is what one of git's subcommands does.
type gitCommand struct {
	class Class
	// writes is set if it changes the checkout that it runs in.
	writes bool
	// noEffect is a space-separated list of the options, or first operands, with which it has no class and writes nothing.
	noEffect string
}

var gitCommands = map[string]gitCommand{
	"push":        {class: GitPush},
	"send-pack":   {class: GitPush},
	"commit":      {class: GitCommit, writes: true, noEffect: "--dry-run"},
	"merge":       {class: GitCommit, writes: true},
	"rebase":      {class: GitCommit, writes: true},
	"cherry-pick": {class: GitCommit, writes: true},
	"revert":      {class: GitCommit, writes: true},
	"am":          {class: GitCommit, writes: true},
	"clone":       {class: NetworkEgress},
	"fetch":       {class: NetworkEgress},
	"ls-remote":   {class: NetworkEgress},
	"pull":        {class: NetworkEgress, writes: true},
	"rm":          {class: FileDelete, writes: true, noEffect: "-n --dry-run"},
	"clean":       {class: FileDelete, writes: true, noEffect: "-n --dry-run"},
	"credential":  {class: SecretAccess},
	"add":         {writes: true, noEffect: "-n --dry-run"},
	"apply":       {writes: true, noEffect: "--check --stat --numstat --summary"},
	"checkout":    {writes: true},
	"mv":          {writes: true, noEffect: "-n --dry-run"},
	"reset":       {writes: true},
	"restore":     {writes: true},
	"stash":       {writes: true, noEffect: "list show"},
	"switch":      {writes: true},
}

// git analyses a git command, given the words after "git".
func (c call) git(words []string) {
	global := parseArguments(words, "-C -c --git-dir --work-tree --namespace --config-env", true)
	words = global.operands
	if len(words) == 0 || global.has("-h --help --version") {
		return
	}
	c = c.inSubprocess(global.values("-C --work-tree")...)
	// A prefix rule such as "git push" must also match when global options come first.
	c.part.forms = append(c.part.forms, slices.Concat([]string{"git"}, words))
	name, rest := words[0], words[1:]
	command, builtIn := gitCommands[name]
	if !builtIn {
		c.gitAlias(global.values("-c"), name, rest)
	}
	if asksForHelp(rest) {
		return
	}
	args := parseArguments(rest, "-m -F -b -e -o -P --message --branch --depth --origin --prefix", false)
	if args.has(command.noEffect) || (len(rest) > 0 && slices.Contains(strings.Fields(command.noEffect), rest[0])) {
		return
	}
	c.part.add(command.class)
	switch {
	case command.writes:
		c.writes(".")
	case name == "clone":
		c.writes(firstOr(after(args.operands, 1), "."))
	case name == "subtree" && slices.Contains(args.operands, "push"):
		c.part.add(GitPush)
	}
}

// gitAlias follows an alias that the command line itself defines with -c.
func (c call) gitAlias(settings []string, name string, rest []string) {
	for _, setting := range slices.Backward(settings) {
		key, value, _ := strings.Cut(setting, "=")
		if !strings.EqualFold(key, "alias."+name) {
			continue
		}
		c.nest(func() {
			if script, ok := strings.CutPrefix(value, "!"); ok {
				c.script(script + " " + Quote(rest...))
				return
			}
			var again []string
			for _, other := range settings {
				again = append(again, "-c", other)
			}
			c.git(slices.Concat(again, strings.Fields(value), rest))
		})
		return
	}
}

func asksForHelp(words []string) bool {
	return len(words) == 1 && (words[0] == "--help" || words[0] == "-h")
}

// forgeCommands gives the classes of the subcommands of gh and glab that do more than read. Nouns and verbs are space-separated.
var forgeCommands = []struct {
	nouns, verbs string
	class        Class
}{
	{"pr mr", "create new", PRCreate},
	{"pr mr", "merge accept ready review approve comment note edit update close reopen", PRPublish},
	{"release", "create new edit upload delete delete-asset", PRPublish},
	{"issue", "create new edit update comment note close reopen delete transfer pin unpin lock unlock", VendorSyncWrite},
	{"repo label gist project", "create new edit delete fork rename archive item-add item-create item-edit item-delete", VendorSyncWrite},
	{"secret variable", "set delete remove", VendorSyncWrite},
	{"workflow run ci", "run rerun retry cancel delete enable disable", VendorSyncWrite},
	{"auth", "token", SecretAccess},
}

const (
	forgeFields  = "-f -F --field --raw-field --input"
	forgeOptions = forgeFields + " -R --repo -X --method -H --header -q --jq -t --template --hostname"
)

// forge analyses a command of GitHub's gh or GitLab's glab.
func (c call) forge(program string, words []string) {
	args := parseArguments(words, forgeOptions, false)
	c.part.forms = append(c.part.forms, slices.Concat([]string{program}, args.operands))
	if len(args.operands) < 2 || asksForHelp(after(words, 2)) {
		return
	}
	noun, verb := args.operands[0], args.operands[1]
	if noun == "api" && apiWrites(verb, args) {
		c.part.add(VendorSyncWrite)
		return
	}
	for _, command := range forgeCommands {
		if slices.Contains(strings.Fields(command.nouns), noun) && slices.Contains(strings.Fields(command.verbs), verb) {
			c.part.add(command.class)
			return
		}
	}
	c.part.add(NetworkEgress)
	if verb == "checkout" {
		c.writes(".")
	}
}

// apiWrites reports whether `gh api` may change anything. Without a method, a request that has fields is a POST.
func apiWrites(endpoint string, args arguments) bool {
	if endpoint == "graphql" {
		return args.has("--input") || slices.ContainsFunc(args.values(forgeFields), func(field string) bool {
			query, ok := strings.CutPrefix(field, "query=")
			if !ok {
				return false
			}
			// A query that comes from a file or a variable cannot be seen here, and might be a mutation.
			visible := strings.Contains(strings.ReplaceAll(query, unknown, ""), "{")
			return !visible || strings.Contains(query, "mutation")
		})
	}
	if methods := args.values("-X --method"); len(methods) > 0 {
		return slices.ContainsFunc(methods, func(m string) bool { return !strings.EqualFold(m, "GET") && !strings.EqualFold(m, "HEAD") })
	}
	return args.has(forgeFields)
}
