package directive

import (
	"regexp"
	"strings"
)

// fenceLine matches the line that opens or closes a fenced code block, even inside a block quote or a list item.
var fenceLine = regexp.MustCompile("^[\\s>\uFEFF]*(?:[-*+] +|\\d+[.)] +)?(?:(`{3,})([^`]*)|(~{3,})(.*))$")

// prose returns the pieces of a Markdown text that are not code: those outside fenced blocks and code spans.
func prose(text string) (stretches []string) {
	var paragraph strings.Builder
	flush := func() {
		stretches = append(stretches, outsideSpans(paragraph.String())...)
		paragraph.Reset()
	}
	openFence := ""
	for line := range strings.Lines(text) {
		fence, info := fenceOf(line)
		switch {
		case openFence != "":
			if strings.HasPrefix(fence, openFence) && info == "" {
				openFence = ""
			}
		case fence != "" || strings.TrimSpace(line) == "":
			openFence = fence
			flush()
		default:
			paragraph.WriteString(line)
		}
	}
	flush()
	return stretches
}

// fenceOf returns a line's run of backticks or tildes, and the text after it. Both are empty if the line is not a fence.
func fenceOf(line string) (fence, info string) {
	if match := fenceLine.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
		return match[1] + match[3], match[2] + match[4]
	}
	return "", ""
}

var backticks = regexp.MustCompile("`+")

// outsideSpans returns the pieces of a paragraph that are outside code spans. A span goes from a run
// of backticks to the next run of the same length. A run without such a partner is ordinary text.
func outsideSpans(paragraph string) (stretches []string) {
	runs := backticks.FindAllStringIndex(paragraph, -1)
	// partner[i] is the index of the next run that is as long as run i, or 0 if there is none.
	partner := make([]int, len(runs))
	nextOfLength := map[int]int{}
	for i := len(runs) - 1; i >= 0; i-- {
		length := runs[i][1] - runs[i][0]
		partner[i] = nextOfLength[length]
		nextOfLength[length] = i
	}
	start := 0
	for i, run := range runs {
		if run[0] >= start && partner[i] != 0 {
			stretches = append(stretches, paragraph[start:run[0]])
			start = runs[partner[i]][1]
		}
	}
	return append(stretches, paragraph[start:])
}
