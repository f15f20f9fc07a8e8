package patch

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// KeepEndings converts edited, which has LF line endings, to the endings of the saved text that it replaces. An unchanged
// line keeps its own ending, a changed line takes that of the line it replaces, and an added line gets fallback.
func KeepEndings(saved, edited, fallback string) string {
	oldLines, oldEndings := splitEndings(saved, fallback)
	var newLines []string
	for line := range strings.Lines(edited) {
		newLines = append(newLines, strings.TrimSuffix(line, "\n"))
	}
	var endings []string
	next := 0
	for _, change := range lcs.DiffLines(oldLines, newLines) {
		endings = append(endings, oldEndings[next:change.Start]...)
		next = change.End
		replaced := oldEndings[change.Start:change.End]
		// The diff of a large change is approximate and may include unchanged lines, so those are recognised by their text.
		known := map[string]string{}
		for i, line := range oldLines[change.Start:change.End] {
			known[line] = replaced[i]
		}
		for i, line := range newLines[change.ReplStart:change.ReplEnd] {
			switch {
			case known[line] != "":
				endings = append(endings, known[line])
			case i < len(replaced):
				endings = append(endings, replaced[i])
			default:
				endings = append(endings, fallback)
			}
		}
	}
	endings = slices.Concat(endings, oldEndings[next:])

	var out strings.Builder
	for i, line := range newLines {
		out.WriteString(line)
		if i < len(newLines)-1 || strings.HasSuffix(edited, "\n") {
			out.WriteString(endings[i])
		}
	}
	return out.String()
}

// splitEndings returns the lines of text and their endings. A last line that has none is given fallback.
func splitEndings(text, fallback string) (lines, endings []string) {
	for line := range strings.Lines(text) {
		content := trimEnding(line)
		ending := line[len(content):]
		if ending == "" {
			ending = fallback
		}
		lines = append(lines, content)
		endings = append(endings, ending)
	}
	return lines, endings
}

// trimEnding removes one LF or CRLF from the end of text.
func trimEnding(text string) string {
	if rest, found := strings.CutSuffix(text, "\r\n"); found {
		return rest
	}
	return strings.TrimSuffix(text, "\n")
}
