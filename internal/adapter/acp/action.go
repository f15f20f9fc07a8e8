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

	"github.com/dispatch/dispatch/internal/run"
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
	locations []sdk.ToolCallLocation
	diffs     []*sdk.ToolCallContentDiff
}

// input is the fields of rawInput that have a common meaning, in the spellings that agents use.
type input struct {
	Command commandLine `json:"command"`
	Cmd     commandLine `json:"cmd"`
	Workdir string      `json:"workdir"`
	Cwd     string      `json:"cwd"`
	// Timeout is in milliseconds.
	Timeout float64 `json:"timeout"`

	Path         string `json:"path"`
	SnakePath    string `json:"file_path"`
	CamelPath    string `json:"filePath"`
	NotebookPath string `json:"notebook_path"`
	// Changes is a patch of Codex, by path, and Files one of OpenCode.
	Changes map[string]change `json:"changes"`
	Files   []change          `json:"files"`

	// Server, Tool and Arguments are an MCP call of Codex.
	Server    string          `json:"server"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
}

type change struct {
	Type      string `json:"type"`
	Path      string `json:"filePath"`
	SnakeMove string `json:"move_path"`
	CamelMove string `json:"movePath"`
}

func (d *description) absorb(u sdk.ToolCallUpdate) {
	name, _ := u.Name.Value()
	title, _ := u.Title.Value()
	kind, _ := u.Kind.Value()
	d.name, d.title, d.kind = cmp.Or(name, d.name), cmp.Or(title, d.title), cmp.Or(kind, d.kind)
	d.firstTitle = cmp.Or(d.firstTitle, title)
	if raw, _ := u.RawInput.Value(); len(raw) > 0 && string(raw) != "{}" {
		d.arguments = raw
		readLoosely(raw, &d.input)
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

// action puts a call in the policy's terms.
func (c *codec) action(d *description) run.Action {
	a := run.Action{Kind: run.ActionOther, Tool: d.name}
	if a.Tool == "" && (c.preset.asksEarly || d.kind == "" || d.kind == sdk.ToolKindOther) && toolName.MatchString(d.firstTitle) {
		a.Tool = d.firstTitle
	}
	a.Tool = cmp.Or(a.Tool, d.input.Tool, string(d.kind), "tool")
	command := string(cmp.Or(d.input.Command, d.input.Cmd))
	paths, deletes := d.paths()
	switch served := c.serverTool(d, a.Tool); {
	case served != "":
		a.Kind, a.Tool = run.ActionServer, served
	case command != "" || d.kind == sdk.ToolKindExecute:
		// Codex labels some commands as reads or searches.
		a.Kind, a.Command = run.ActionShell, cmp.Or(command, d.title)
		if dir := cmp.Or(d.input.Workdir, d.input.Cwd); dir != "" && path.Clean(dir) != path.Clean(c.launch.Dir) {
			a.Command = "cd " + shellWord(dir) + " && " + a.Command
		}
	case d.kind == sdk.ToolKindDelete:
		a.Kind, a.Deletes = run.ActionWrite, append(paths, deletes...)
	case d.kind == sdk.ToolKindEdit || d.kind == sdk.ToolKindMove || len(d.diffs) > 0:
		a.Kind, a.Paths, a.Deletes = run.ActionWrite, paths, deletes
	case d.kind == sdk.ToolKindRead || d.kind == sdk.ToolKindSearch:
		a.Kind, a.Paths = run.ActionRead, paths
	case d.kind == sdk.ToolKindFetch:
		a.Kind = run.ActionFetch
	}
	return a
}

// serverTool returns the bare name of a call to the gateway's tools. A title
// that the model chose, such as a command or a file's name, cannot pass for one.
func (c *codec) serverTool(d *description, name string) string {
	if d.kind != "" && d.kind != sdk.ToolKindOther && d.name == "" {
		return ""
	}
	if d.name == "" && d.input.Server == serverName && slices.Contains(c.launch.ServerTools, d.input.Tool) {
		return d.input.Tool
	}
	for _, prefix := range []string{"mcp__" + serverName + "__", "mcp_" + serverName + "_", serverName + "_", serverName + "/"} {
		if bare, found := strings.CutPrefix(name, prefix); found && slices.Contains(c.launch.ServerTools, bare) {
			return bare
		}
	}
	return ""
}

// paths returns every path that the call names, sorted, with those that it removes apart.
func (d *description) paths() (paths, deletes []string) {
	named := map[string]bool{d.input.Path: true, d.input.SnakePath: true, d.input.NotebookPath: true}
	changes := slices.Clone(d.input.Files)
	for name, ch := range d.input.Changes {
		ch.Path = name
		changes = append(changes, ch)
	}
	if len(changes) == 0 {
		named[d.input.CamelPath] = true // beside a patch's files, this is a list for display
	}
	for _, location := range d.locations {
		named[location.Path] = true
	}
	for _, diff := range d.diffs {
		named[diff.Path] = true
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
