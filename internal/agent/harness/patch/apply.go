package patch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// views are ever more lenient ways to compare lines. The strictest that finds a hunk places it.
var views = []func(string) string{
	func(line string) string { return strings.TrimRight(line, "\r\n") },
	func(line string) string { return strings.TrimRight(line, " \t\r\n") },
	strings.TrimSpace,
}

// Apply changes text by the hunks, in order. Added lines get the given ending, and all others keep their own.
func Apply(text, ending string, hunks []Hunk) (string, error) {
	bare := text != "" && !strings.HasSuffix(text, "\n")
	if bare {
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
		out, next = append(out, lines[next:at]...), at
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
				out, next = append(out, lines[next]), next+1
			default:
				removed.WriteString(lines[next])
				next++
			}
		}
		endChange()
		if hunk.oldBare || hunk.newBare {
			bare = hunk.newBare
		}
	}
	result := strings.Join(append(out, lines[next:]...), "")
	if bare {
		result = trimEnding(result)
	}
	return result, nil
}

// find returns where the hunk's old lines are, at or after from. It refuses to guess between matches.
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
		earliest, from = from+i, from+i+1
	}
	old := h.old()
	switch {
	case len(old) > 0:
	case h.numbered:
		return min(max(h.start, from), len(lines)), nil
	case len(h.anchors) > 0 && !h.atEnd:
		return from, nil
	default:
		return len(lines), nil
	}
	if h.atEnd || h.oldBare {
		earliest = max(earliest, len(lines)-len(old))
	}
	for _, view := range views {
		matchesAt := func(at int) bool {
			return at >= earliest && at+len(old) <= len(lines) &&
				slices.EqualFunc(lines[at:at+len(old)], old, func(a, b string) bool { return view(a) == view(b) })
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
