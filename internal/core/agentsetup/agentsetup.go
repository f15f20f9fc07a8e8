// Package agentsetup reads what a repo provides for coding agents: its .dispatch.yaml, its instruction files, skills,
// slash commands, subagent definitions, hooks, permission rules and MCP servers. It does no I/O.
//
// The files come from a commit, and never from a worktree, so that an agent cannot change what its next run is given.
// This package only reads them. Package environment decides which parts a run gets.
package agentsetup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileBytes is the size of the largest file that is read.
const MaxFileBytes = 256 << 10

// maxItems is how many skills, commands, subagents or instruction files of one repo are read.
const maxItems = 500

// Files are those of one commit.
type Files interface {
	// Paths lists, in sorted order, the files for which Wanted is true.
	Paths() []string
	// Read returns any file of the commit, and follows symbolic links inside the repo. If there is no such file, the error is fs.ErrNotExist.
	// Of a file that is longer than MaxFileBytes it may return only the start, but more than that many bytes.
	Read(path string) ([]byte, error)
}

// Setup is all that one repo provides. Its paths are from the repo's top.
type Setup struct {
	File teamfile.RepoFile

	Instructions []Instruction
	Skills       []Skill
	// Commands are the repo's slash commands. They differ from skills only in that they have no folder of their own.
	Commands  []Skill
	Subagents []Subagent
	Hooks     []Hook
	// Rules have no Root yet.
	Rules []policy.RepoRule
	// Env holds the variables of .claude/settings.json. They are taken literally.
	Env map[string]string
	// MCP holds the servers of .mcp.json.
	MCP map[string]team.MCPServer

	// Foreign lists the settings files of other agents that the repo has, and that are not read.
	Foreign []string
	// Notices say what was found and cannot be honoured.
	Notices []string
}

// foreignSettings are files that only one agent reads, and that could redirect its model or run code before its first gate.
var foreignSettings = []string{".codex/config.toml", ".gemini/settings.json", "opencode.json", "opencode.jsonc"}

// GrantingFiles are those in which a repo can ask for something that needs the owner's consent.
var GrantingFiles = []string{teamfile.RepoFileName, mcpFile}

// IsText reports whether a file is of a kind that Read may open. A skill's scripts and pictures are not.
func IsText(name string) bool {
	return slices.Contains([]string{".md", ".mdc", ".json", ".yaml", ".cursorrules"}, strings.ToLower(path.Ext(name)))
}

// Wanted reports whether Read needs to know that the repo has a file.
func Wanted(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	switch top {
	case teamfile.RepoFileName, mcpFile, ".claude", ".agents", ".codex", ".cursor", ".cursorrules", ".gemini", ".opencode", "opencode.json", "opencode.jsonc":
		return true
	case ".github":
		return strings.HasPrefix(name, ".github/skills/") || strings.HasSuffix(name, "instructions.md")
	}
	return isGuide(name) || strings.Contains(name, "/.claude/skills/") || strings.EqualFold(name, ".dispatch.yml") || strings.EqualFold(name, teamfile.RepoFileName)
}

// reader is the state of one Read.
type reader struct {
	files Files
	paths []string
	setup Setup
	// disabledServers names the servers of .mcp.json that the repo's settings turn off.
	disabledServers []string
	// failure is the first error of Files.Read, other than for a missing file.
	failure error
}

// Read reads a repo's set-up. A mistake in .dispatch.yaml is a *run.InvalidError, since a run without that file's limits and
// services would not be the run that was asked for. A mistake in any other file only gives a notice.
func Read(files Files) (Setup, error) {
	r := &reader{files: files, paths: files.Paths()}
	if err := r.readRepoFile(); err != nil {
		return Setup{}, err
	}
	r.readInstructions()
	r.readSkills()
	r.readCommands()
	r.readSubagents()
	r.readSettings()
	r.readMCP()
	for _, name := range foreignSettings {
		if r.has(name) {
			r.setup.Foreign = append(r.setup.Foreign, name)
		}
	}
	return r.setup, r.failure
}

func (r *reader) readRepoFile() (err error) {
	for _, name := range r.paths {
		misnamed := strings.EqualFold(name, ".dispatch.yml") || strings.EqualFold(name, teamfile.RepoFileName)
		if misnamed && name != teamfile.RepoFileName {
			r.notice("%s is not read: rename it to %s.", name, teamfile.RepoFileName)
		}
	}
	if !r.has(teamfile.RepoFileName) {
		return nil
	}
	data, found := r.bytes(teamfile.RepoFileName)
	if !found {
		return cmp.Or(r.failure, run.Invalidf("%s is a link that leads to no file of the repo: commit the file itself", teamfile.RepoFileName))
	}
	r.setup.File, err = teamfile.LoadRepoFile(teamfile.RepoFileName, data)
	return err
}

func (r *reader) has(name string) bool {
	_, found := slices.BinarySearch(r.paths, name)
	return found
}

func (r *reader) bytes(name string) (data []byte, found bool) {
	data, err := r.files.Read(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.failure = cmp.Or(r.failure, fmt.Errorf("read %s: %w", name, err))
	}
	return data, err == nil
}

// text returns a file as clean text. If the file is too long, the text ends with a note that says so.
func (r *reader) text(name string) (text string, found bool) {
	data, found := r.bytes(name)
	if !found {
		return "", false
	}
	tooLong := len(data) > MaxFileBytes
	// An odd byte at the end of UTF-16 is the only error, and all before it has been decoded by then.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data[:min(len(data), MaxFileBytes)])
	text = strings.TrimSpace(strings.ReplaceAll(run.Readable(string(decoded)), "\r\n", "\n"))
	if tooLong {
		text += "\n[… cut: read the file for the rest …]"
	}
	return text, true
}

// matching returns the paths that fit any of the patterns, up to maxItems of them. what names those files in the notice about the rest.
func (r *reader) matching(what string, patterns ...string) []string {
	var found []string
	for _, pattern := range patterns {
		for _, name := range r.paths {
			if doublestar.MatchUnvalidated(pattern, name) && !isThirdParty(name) && !slices.Contains(found, name) {
				found = append(found, name)
			}
			if len(found) > maxItems {
				r.notice("The repo has more than %d %s, and only the first %[1]d are used.", maxItems, what)
				return found[:maxItems]
			}
		}
	}
	return found
}

// isThirdParty reports whether a path is in a folder that holds other people's code, or the inputs of tests.
func isThirdParty(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(folder string) bool {
		return slices.Contains([]string{"node_modules", "vendor", "third_party", "testdata", "fixtures"}, folder)
	})
}

func (r *reader) notice(format string, args ...any) {
	r.setup.Notices = append(r.setup.Notices, run.Headline(fmt.Sprintf(format, args...), 400))
}
