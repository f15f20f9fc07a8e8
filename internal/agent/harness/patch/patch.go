// Package patch parses the patches that models write, in the "*** Begin Patch" format or as unified diffs,
// and applies them to text. It does no I/O. Models often miscount lines, so a hunk is placed by its
// content, and its line number only chooses between several matches.
package patch

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// File is the change to one file. From is empty for a new file, and To for a deleted one.
type File struct {
	From, To string
	// Mode is zero unless the patch sets one.
	Mode  fs.FileMode
	Hunks []Hunk
}

// Hunk is a group of changed lines, with the context around them.
type Hunk struct {
	// lines each begin with a space, a minus or a plus.
	lines []string
	// anchors are the texts after "@@", which name lines that come before the hunk, in order.
	anchors []string
	// start is the zero-based index of the hunk's first old line. It is valid only if numbered is set.
	start    int
	numbered bool
	// atEnd is set if the hunk is marked "*** End of File".
	atEnd bool
	// oldUnterminated and newUnterminated are set if the file has no final line ending before, or after, the change.
	oldUnterminated, newUnterminated bool
}

// String describes the change, as in "update main.go".
func (f File) String() string {
	switch {
	case f.From == "":
		return "add " + f.To
	case f.To == "":
		return "delete " + f.From
	case f.From != f.To:
		return "move " + f.From + " to " + f.To
	}
	return "update " + f.To
}

// Parse reads a patch with LF line endings.
func Parse(text string) ([]File, error) {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	parse := parseUnified
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.TrimRight(line, " \t") == beginPatch }); i >= 0 {
		parse = parseEnvelope
		lines = lines[i+1:]
	}
	files, err := parse(lines)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, errors.New(`the patch names no file: start it with "*** Begin Patch", or give a unified diff with --- and +++ lines`)
	}
	for _, f := range files {
		if f.From == "" && f.To == "" {
			return nil, errors.New("a file in the patch has no name")
		}
		if f.From == f.To && f.Mode == 0 && len(f.Hunks) == 0 {
			return nil, fmt.Errorf("the patch has no hunk for %s", f.To)
		}
	}
	return files, nil
}

// add appends a line to the hunk, and reports whether it is one that a hunk can have.
// An empty line is taken for a line of context that has lost its leading space.
func (h *Hunk) add(line string) bool {
	switch {
	case line == "":
		h.lines = append(h.lines, " ")
	case strings.IndexByte(" -+", line[0]) >= 0:
		h.lines = append(h.lines, line)
	case line[0] == '\\' && len(h.lines) > 0:
		// This is "\ No newline at end of file", which applies to the line before it.
		side := h.lines[len(h.lines)-1][0]
		h.oldUnterminated = h.oldUnterminated || side != '+'
		h.newUnterminated = h.newUnterminated || side != '-'
	default:
		return false
	}
	return true
}

// trim drops blank context from the end of the hunk, where it may be only a gap before the next file.
func (h *Hunk) trim() {
	for n := len(h.lines); n > 0 && h.lines[n-1] == " "; n-- {
		h.lines = h.lines[:n-1]
	}
}

// old returns the lines that the hunk expects to find: its context and its removals.
func (h *Hunk) old() []string {
	var old []string
	for _, line := range h.lines {
		if line[0] != '+' {
			old = append(old, line[1:])
		}
	}
	return old
}

func strayLine(line string) error {
	return fmt.Errorf("cannot read the patch at %.80q: each line of a hunk must begin with a space, - or +", line)
}
