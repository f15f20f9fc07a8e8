package patch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// normalizers are ways to compare lines, from the strictest to the most lenient. The first one that finds a hunk is used.
var normalizers = []func(string) string{
	func(line string) string { return strings.TrimRight(line, "\r\n") },
	func(line string) string { return strings.TrimRight(line, " \t\r\n") },
	strings.TrimSpace,
}

// Apply applies the hunks to text, in order. Added lines get the given line ending, and all others keep their own.
func Apply(text, ending string, hunks []Hunk) (string, error) {
	unterminated := text != "" && !strings.HasSuffix(text, "\n")
	if unterminated {
		text += ending
	}
	lines := slices.Collect(strings.Lines(text))
	var out []string
	next := 0
	for i, hunk := range hunks {
		at, err := hunk.find(lines, next)
		if err != nil {
			return "", fmt.Errorf("hunk %d: %w", i+1, err)
		}
		out = append(out, lines[next:at]...)
		next = at
		var removed, added strings.Builder
		endChange := func() {
			out = append(out, KeepEndings(removed.String(), added.String(), ending))
			removed.Reset()
			added.Reset()
		}
		for _, line := range hunk.lines {
			switch line[0] {
			case '+':
				added.WriteString(line[1:] + "\n")
			case ' ':
				endChange()
				out = append(out, lines[next])
				next++
			default:
				removed.WriteString(lines[next])
				next++
			}
		}
		endChange()
		if hunk.oldUnterminated || hunk.newUnterminated {
			unterminated = hunk.newUnterminated
		}
	}
	result := strings.Join(append(out, lines[next:]...), "")
	if unterminated {
		result = trimEnding(result)
	}
	return result, nil
}

// find returns the index, at or after from, where the hunk applies.
func (h *Hunk) find(lines []string, from int) (int, error) {
	earliest := from
	for _, anchor := range h.anchors {
		i := slices.IndexFunc(lines[from:], func(line string) bool { return strings.TrimSpace(line) == anchor })
		if i < 0 {
			i = slices.IndexFunc(lines[from:], func(line string) bool { return strings.Contains(line, anchor) })
		}
		if i < 0 {
			return 0, fmt.Errorf("the line %q, named after @@, is not there", anchor)
		}
		// The hunk may begin with the anchor's own line, but an insertion or the next anchor comes after it.
		earliest = from + i
		from = earliest + 1
	}
	old := h.old()
	if len(old) == 0 {
		return h.insertionPoint(from, len(lines)), nil
	}
	if h.atEnd || h.oldUnterminated {
		earliest = max(earliest, len(lines)-len(old))
	}
	for _, normalize := range normalizers {
		matchesAt := func(at int) bool {
			return at >= earliest && at+len(old) <= len(lines) &&
				slices.EqualFunc(lines[at:at+len(old)], old, func(a, b string) bool { return normalize(a) == normalize(b) })
		}
		if h.numbered && matchesAt(h.start) {
			return h.start, nil
		}
		var matches []int
		for at := earliest; at < len(lines); at++ {
			if matchesAt(at) {
				matches = append(matches, at)
			}
		}
		if len(matches) > 0 {
			return h.choose(matches)
		}
	}
	return 0, fmt.Errorf("these lines are not there, or not after the hunk before; read the file again:\n%s", strings.Join(old, "\n"))
}

// insertionPoint places a hunk that has only added lines: at its line number, or after its anchor, or at the end.
func (h *Hunk) insertionPoint(from, end int) int {
	switch {
	case h.numbered:
		return min(max(h.start, from), end)
	case len(h.anchors) > 0 && !h.atEnd:
		return from
	default:
		return end
	}
}

// choose picks the match that is nearest to the hunk's line number, or the first one after its anchor.
// With neither to go by, it refuses to guess between several.
func (h *Hunk) choose(matches []int) (int, error) {
	switch {
	case h.numbered:
		distance := func(at int) int { return max(at-h.start, h.start-at) }
		return slices.MinFunc(matches, func(a, b int) int { return distance(a) - distance(b) }), nil
	case len(matches) == 1 || len(h.anchors) > 0:
		return matches[0], nil
	}
	return 0, errors.New("its lines match in several places; add context, or name the enclosing line after @@")
}
