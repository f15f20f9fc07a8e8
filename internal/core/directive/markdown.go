package directive

import (
	"regexp"
	"strings"
)

// fenceLine also matches in a quote or a list item.
var fenceLine = regexp.MustCompile("^[\\s>\uFEFF]*(?:[-*+] +|\\d+[.)] +)?(?:(`{3,})([^`]*)|(~{3,})(.*))$")

// prose returns the stretches of Markdown that are outside fenced blocks and code spans.
func prose(text string) (stretches []string) {
	var paragraph strings.Builder
	flush := func() {
		stretches = append(stretches, outsideSpans(paragraph.String())...)
		paragraph.Reset()
	}
	open := ""
	for line := range strings.Lines(text) {
		fence, info := fenceOf(line)
		switch {
		case open != "":
			if strings.HasPrefix(fence, open) && info == "" {
				open = ""
			}
		case fence != "" || strings.TrimSpace(line) == "":
			open = fence
			flush()
		default:
			paragraph.WriteString(line)
		}
	}
	flush()
	return stretches
}

func fenceOf(line string) (fence, info string) {
	if match := fenceLine.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
		return match[1] + match[3], match[2] + match[4]
	}
	return "", ""
}

var backticks = regexp.MustCompile("`+")

// outsideSpans pairs each run of backticks with the next of the same length. One with no partner is text.
func outsideSpans(paragraph string) (stretches []string) {
	runs := backticks.FindAllStringIndex(paragraph, -1)
	partner, nextOfLength := make([]int, len(runs)), map[int]int{}
	for i := len(runs) - 1; i >= 0; i-- {
		length := runs[i][1] - runs[i][0]
		partner[i], nextOfLength[length] = nextOfLength[length], i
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
