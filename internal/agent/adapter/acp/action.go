package acp

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

// description accumulates what the agent's updates have said about a tool call.
type description struct {
	name, title string
	// firstTitle is kept because some agents use the tool's name as the title until they know the arguments.
	firstTitle string
	kind       sdk.ToolKind
	// arguments is the latest rawInput that was not empty. input merges all of them, and hasInput is set if there was any.
	arguments json.RawMessage
	input     input
	hasInput  bool
	locations []sdk.ToolCallLocation
	diffs     []*sdk.ToolCallContentDiff
}

// merge adds an update to the description. Fields that the update leaves out keep their values.
func (d *description) merge(update sdk.ToolCallUpdate) {
	name, _ := update.Name.Value()
	title, _ := update.Title.Value()
	kind, _ := update.Kind.Value()
	d.name = cmp.Or(name, d.name)
	d.title = cmp.Or(title, d.title)
	d.kind = cmp.Or(kind, d.kind)
	d.firstTitle = cmp.Or(d.firstTitle, title)
	raw, given := update.RawInput.Value()
	d.hasInput = d.hasInput || given
	if given && string(raw) != "{}" {
		d.arguments = raw
		d.input.read(raw)
	}
	if locations, _ := update.Locations.Value(); len(locations) > 0 {
		d.locations = locations
	}
	content, _ := update.Content.Value()
	var diffs []*sdk.ToolCallContentDiff
	for _, item := range content {
		if item.Diff != nil {
			diffs = append(diffs, item.Diff)
		}
	}
	if diffs != nil {
		d.diffs = diffs
	}
}

// toolName matches a title that can be a tool's name.
var toolName = regexp.MustCompile(`^[\w./-]{1,128}$`)

// wrapsMCP reports whether rawInput is Codex's record of an MCP call.
func (d *description) wrapsMCP() bool {
	// The second title is that of the archived bridge, whose agents a server may still adopt from storage format 1.
	return d.firstTitle == d.input.server+": "+d.input.tool || d.firstTitle == "Tool: "+d.input.server+"/"+d.input.tool
}

// nameOf returns the tool's name, or "" if the agent did not give it. A title that the model
// could have chosen, such as a shell command, is never taken for a name.
func (c *codec) nameOf(d *description) string {
	switch {
	case d.name != "":
		return d.name
	case d.wrapsMCP():
		return d.input.server + "/" + d.input.tool
	case toolName.MatchString(d.firstTitle) && (c.preset.titleIsName || d.kind == "" || d.kind == sdk.ToolKindOther):
		return d.firstTitle
	default:
		return ""
	}
}

// serverTool reports whether a name is that of one of Dispatch's own tools, under any of the prefixes that agents add, and returns the bare name.
func (c *codec) serverTool(name string) (string, bool) {
	for _, prefix := range []string{"mcp__" + serverName + "__", "mcp_" + serverName + "_", serverName + "_", serverName + "/"} {
		bare, found := strings.CutPrefix(name, prefix)
		if !found {
			continue
		}
		// The gateway adds a prefix of its own to a tool whose name the agent reserves.
		bare = strings.TrimPrefix(bare, serverName+"_")
		if slices.Contains(c.launch.ServerTools, bare) {
			return bare, true
		}
	}
	return "", false
}

// action describes a tool call in the terms that the policy judges.
func (c *codec) action(d *description) run.Action {
	name := c.nameOf(d)
	if tool, ok := c.serverTool(name); ok {
		return run.Action{Kind: run.ActionServer, Tool: tool}
	}
	if tool, ok := c.mcpTool(name); ok {
		return run.Action{Kind: run.ActionMCP, Tool: tool}
	}
	action := run.Action{Kind: run.ActionOther}
	paths, deletes := d.paths()
	switch {
	case d.kind == sdk.ToolKindDelete:
		action = run.Action{Kind: run.ActionWrite, Deletes: slices.Concat(paths, deletes)}
	case d.kind == sdk.ToolKindEdit || d.kind == sdk.ToolKindMove:
		action = run.Action{Kind: run.ActionWrite, Paths: paths, Deletes: deletes}
	case d.kind == sdk.ToolKindExecute || d.input.command != "":
		// Anything with a command counts as a shell call, because Codex labels some commands as reads or searches.
		action = run.Action{Kind: run.ActionShell, Command: d.shellCommand(c.launch.Dir)}
	case len(d.diffs) > 0:
		action = run.Action{Kind: run.ActionWrite, Paths: paths}
	case d.kind == sdk.ToolKindRead || d.kind == sdk.ToolKindSearch:
		action = run.Action{Kind: run.ActionRead, Paths: paths}
	case d.kind == sdk.ToolKindFetch:
		action = run.Action{Kind: run.ActionFetch, Command: gjson.GetBytes(d.arguments, "url").Str}
	}
	action.Tool = cmp.Or(name, string(action.Kind))
	return action
}

// shellCommand returns the call's command. If that runs outside the working directory, it gets a cd in front,
// so that the policy resolves its relative paths correctly.
func (d *description) shellCommand(workingDir string) string {
	command := cmp.Or(string(d.input.command), d.title)
	dir := cmp.Or(d.input.workdir, d.input.cwd)
	if dir == "" || path.Clean(dir) == path.Clean(workingDir) {
		return command
	}
	return policy.Quote("cd", dir) + " && " + command
}

// paths returns every path that the call names, sorted. Those that it deletes or moves away are returned separately.
func (d *description) paths() (paths, deletes []string) {
	named := map[string]bool{}
	for _, name := range d.input.path {
		named[name] = true
	}
	for _, location := range d.locations {
		named[location.Path] = true
	}
	for _, diff := range d.diffs {
		named[diff.Path] = true
	}
	changes := slices.Clone(d.input.files)
	for name, change := range d.input.changes {
		change.Path = name
		changes = append(changes, change)
	}
	removed := d.removedByDiffs()
	for _, change := range changes {
		target := cmp.Or(change.SnakeMove, change.CamelMove)
		named[change.Path] = true
		named[target] = true
		if change.Type == "delete" || target != "" {
			removed[change.Path] = true
		}
	}
	delete(named, "")
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if removed[name] {
			deletes = append(deletes, name)
		} else {
			paths = append(paths, name)
		}
	}
	return paths, deletes
}

// removedByDiffs returns the paths that a patch of Codex deletes or moves away. Codex labels each diff with its kind.
// The diff of a move has the new path, so the old one is the location that no diff has.
func (d *description) removedByDiffs() map[string]bool {
	removed := map[string]bool{}
	labelled := slices.ContainsFunc(d.diffs, func(diff *sdk.ToolCallContentDiff) bool { return diff.Meta["kind"] != nil })
	if !labelled {
		return removed
	}
	for _, location := range d.locations {
		removed[location.Path] = true
	}
	for _, diff := range d.diffs {
		removed[diff.Path] = string(diff.Meta["kind"]) == `"delete"`
	}
	return removed
}

// mcpTool returns the policy's name for a tool of one of the run's other MCP servers, which each agent names in its own way.
// It leaves out the form SERVER_TOOL, which a tool of the agent's own could have. The gateway judges every such call anyway.
func (c *codec) mcpTool(name string) (string, bool) {
	for _, server := range c.launch.MCPServers {
		for _, prefix := range []string{run.MCPTool(server, ""), "mcp_" + server + "_", server + "/"} {
			if bare, found := strings.CutPrefix(name, prefix); found {
				return run.MCPTool(server, bare), true
			}
		}
	}
	return "", false
}
