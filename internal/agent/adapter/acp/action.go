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

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

// description is what the updates so far have said about a call.
type description struct {
	name, title string
	// firstTitle is the tool's name with some agents, until they know the arguments.
	firstTitle string
	kind       sdk.ToolKind
	// arguments is the latest rawInput that was not empty, and input what all of them said.
	arguments json.RawMessage
	input     input
	hasInput  bool
	locations []sdk.ToolCallLocation
	diffs     []*sdk.ToolCallContentDiff
}

func (d *description) absorb(u sdk.ToolCallUpdate) {
	name, _ := u.Name.Value()
	title, _ := u.Title.Value()
	kind, _ := u.Kind.Value()
	d.name, d.title, d.kind = cmp.Or(name, d.name), cmp.Or(title, d.title), cmp.Or(kind, d.kind)
	d.firstTitle = cmp.Or(d.firstTitle, title)
	raw, given := u.RawInput.Value()
	d.hasInput = d.hasInput || given
	if given && string(raw) != "{}" {
		d.arguments = raw
		d.input.read(raw)
	}
	if locations, _ := u.Locations.Value(); len(locations) > 0 {
		d.locations = locations
	}
	content, _ := u.Content.Value()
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
	return d.firstTitle == "Tool: "+d.input.server+"/"+d.input.tool
}

// nameOf returns the tool's name, if the agent gave it. A title that the model chose, such as a command, is none.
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

// action puts a call in the policy's terms.
func (c *codec) action(d *description) run.Action {
	name := c.nameOf(d)
	for _, prefix := range []string{"mcp__" + serverName + "__", "mcp_" + serverName + "_", serverName + "_", serverName + "/"} {
		bare, found := strings.CutPrefix(name, prefix)
		// A tool whose name the agent reserves has a second prefix.
		if bare = strings.TrimPrefix(bare, serverName+"_"); found && slices.Contains(c.launch.ServerTools, bare) {
			return run.Action{Kind: run.ActionServer, Tool: bare}
		}
	}
	a := run.Action{Kind: run.ActionOther}
	paths, deletes := d.paths()
	switch {
	case d.kind == sdk.ToolKindDelete:
		a.Kind, a.Deletes = run.ActionWrite, slices.Concat(paths, deletes)
	case d.kind == sdk.ToolKindEdit || d.kind == sdk.ToolKindMove:
		a.Kind, a.Paths, a.Deletes = run.ActionWrite, paths, deletes
	case d.kind == sdk.ToolKindExecute || d.input.command != "":
		// Codex labels some commands as reads or searches.
		a.Kind, a.Command = run.ActionShell, cmp.Or(string(d.input.command), d.title)
		if dir := cmp.Or(d.input.workdir, d.input.cwd); dir != "" && path.Clean(dir) != path.Clean(c.launch.Dir) {
			a.Command = policy.Quote("cd", dir) + " && " + a.Command
		}
	case len(d.diffs) > 0:
		a.Kind, a.Paths = run.ActionWrite, paths
	case d.kind == sdk.ToolKindRead || d.kind == sdk.ToolKindSearch:
		a.Kind, a.Paths = run.ActionRead, paths
	case d.kind == sdk.ToolKindFetch:
		a.Kind = run.ActionFetch
	}
	a.Tool = cmp.Or(name, string(a.Kind))
	return a
}

// paths returns every path that the call names, sorted, with those that it removes apart.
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
	for name, ch := range d.input.changes {
		ch.Path = name
		changes = append(changes, ch)
	}
	removed := map[string]bool{}
	for _, ch := range changes {
		target := cmp.Or(ch.SnakeMove, ch.CamelMove)
		named[ch.Path], named[target] = true, true
		removed[ch.Path] = removed[ch.Path] || ch.Type == "delete" || target != ""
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
