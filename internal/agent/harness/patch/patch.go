// Package patch reads the patches that models write, in the "*** Begin Patch"
// format or as unified diffs, and applies them to text. It does no I/O.
// Models miscount lines, so hunks are placed by their content; numbers only break ties.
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

// Hunk is one run of changes with its context.
type Hunk struct {
	// lines each begin with a space, a minus or a plus.
	lines []string
	// anchors are lines that come before the hunk, in order.
	anchors []string
	// start is the index of the hunk's first old line, if numbered.
	start    int
	numbered bool
	atEnd    bool
	// oldBare and newBare mark a side whose last line has no line ending.
	oldBare, newBare bool
}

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
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.TrimRight(line, " \t") == begin }); i >= 0 {
		parse, lines = parseEnvelope, lines[i+1:]
	}
	files, err := parse(lines)
	if err != nil {
		return nil, err
	} else if len(files) == 0 {
		return nil, errors.New(`the patch names no file: start it with "*** Begin Patch", or give a unified diff with --- and +++ lines`)
	}
	for _, f := range files {
		if f.From == "" && f.To == "" {
			return nil, errors.New("a file in the patch has no name")
		} else if f.From == f.To && f.Mode == 0 && len(f.Hunks) == 0 {
			return nil, fmt.Errorf("the patch has no hunk for %s", f.To)
		}
	}
	return files, nil
}

// add takes one line of a hunk's body, or reports that it is none. A blank line is context that lost its space.
func (h *Hunk) add(line string) bool {
	switch {
	case line == "":
		h.lines = append(h.lines, " ")
	case strings.IndexByte(" -+", line[0]) >= 0:
		h.lines = append(h.lines, line)
	case line[0] == '\\' && len(h.lines) > 0:
		side := h.lines[len(h.lines)-1][0]
		h.oldBare, h.newBare = h.oldBare || side != '+', h.newBare || side != '-'
	default:
		return false
	}
	return true
}

// trim drops blank context from the end, where it may be only a gap between sections.
func (h *Hunk) trim() {
	for n := len(h.lines); n > 0 && h.lines[n-1] == " "; n-- {
		h.lines = h.lines[:n-1]
	}
}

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
