package cli

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// fileEdit is what a tool call says that it changes in one file.
type fileEdit struct {
	path string
	// lines are those of a unified diff, without its file headers.
	lines []string
}

// replacement is one piece of text that an edit replaces, under the names that the agents' tools give it.
// Keys match in any letter case.
type replacement struct {
	Path       string `json:"path"`
	FilePath   string `json:"file_path"`
	CamelPath  string `json:"filePath"`
	OldString  string `json:"old_string"`
	NewString  string `json:"new_string"`
	CamelOld   string `json:"oldString"`
	CamelNew   string `json:"newString"`
	OldText    string `json:"oldText"`
	NewText    string `json:"newText"`
	NewContent string `json:"content"`
}

// editArguments are the arguments of every known kind of tool that edits files.
type editArguments struct {
	replacement
	// Edits are several replacements in the one file, and Diffs those that an ACP agent reports, each with its path.
	Edits []replacement `json:"edits"`
	Diffs []replacement `json:"diffs"`
	// Patch and PatchText hold a unified diff, or a patch that starts with "*** Begin Patch".
	Patch     string `json:"patch"`
	PatchText string `json:"patchText"`
	// Changes is Codex's record of a patch, by path.
	Changes map[string]struct {
		UnifiedDiff string `json:"unified_diff"`
		Content     string `json:"content"`
		Type        string `json:"type"`
	} `json:"changes"`
}

// editsOf returns the edits that a tool call's arguments describe, if they describe any.
func editsOf(arguments json.RawMessage) []fileEdit {
	var parsed editArguments
	// Another tool may have an argument of the same name and another type. Whatever did fit has been read.
	_ = json.Unmarshal(arguments, &parsed)

	edits := editsInPatch(cmp.Or(parsed.Patch, parsed.PatchText), "")
	for _, replaced := range slices.Concat([]replacement{parsed.replacement}, parsed.Edits, parsed.Diffs) {
		path := cmp.Or(replaced.path(), parsed.path())
		before := cmp.Or(replaced.OldString, replaced.CamelOld, replaced.OldText)
		after := cmp.Or(replaced.NewString, replaced.CamelNew, replaced.NewText, replaced.NewContent)
		if path != "" && before != after {
			edits = append(edits, editBetween(path, before, after))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(parsed.Changes)) {
		switch change := parsed.Changes[path]; {
		case change.UnifiedDiff != "":
			edits = append(edits, editsInPatch(change.UnifiedDiff, path)...)
		case change.Type == "delete":
			edits = append(edits, editBetween(path, change.Content, ""))
		default:
			edits = append(edits, editBetween(path, "", change.Content))
		}
	}
	return edits
}

func (r replacement) path() string { return cmp.Or(r.Path, r.FilePath, r.CamelPath) }

func editBetween(path, before, after string) fileEdit {
	// A replaced piece seldom ends with a newline, which would make its last line differ.
	for _, text := range []*string{&before, &after} {
		if *text != "" && !strings.HasSuffix(*text, "\n") {
			*text += "\n"
		}
	}
	edit := fileEdit{path: path}
	// This fails only for edits that do not fit the text, and these were made from it.
	diff, _ := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), 1)
	marks := map[udiff.OpKind]string{udiff.Delete: "-", udiff.Insert: "+", udiff.Equal: " "}
	for _, hunk := range diff.Hunks {
		edit.lines = append(edit.lines, "@@")
		for _, line := range hunk.Lines {
			edit.lines = append(edit.lines, marks[line.Kind]+strings.TrimSuffix(line.Content, "\n"))
		}
	}
	return edit
}

// editsInPatch splits a patch by file. Hunks before any file's header belong to path.
func editsInPatch(patch, path string) []fileEdit {
	edits := []fileEdit{{path: path}}
	lines := strings.Split(patch, "\n")
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		_, named, isFileHeader := strings.Cut(line, " File: ")
		switch {
		case isFileHeader && strings.HasPrefix(line, "*** "):
			edits = append(edits, fileEdit{path: named})
		case strings.HasPrefix(line, "--- ") && i+1 < len(lines) && strings.HasPrefix(lines[i+1], "+++ "):
			i++
			named = strings.TrimPrefix(lines[i][len("+++ "):], "b/")
			if named == "/dev/null" {
				named = strings.TrimPrefix(line[len("--- "):], "a/")
			}
			edits = append(edits, fileEdit{path: named})
		case line != "" && strings.ContainsAny(line[:1], "+- @"):
			last := &edits[len(edits)-1]
			last.lines = append(last.lines, line)
		}
	}
	if len(edits[0].lines) == 0 {
		return edits[1:]
	}
	return edits
}
