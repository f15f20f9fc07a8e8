package directive

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/run"
)

// GoalSpec is what follows /goal or /loop. A zero limit was not given.
type GoalSpec struct {
	Text, Check string
	BudgetCents int64
	MaxRuns     int
	Days        float64
}

var goalOption = regexp.MustCompile(`(?i)(?:^|\s)--(budget|max|days|check)(?:=|[ \t]+|$)`)

// ParseGoal reads TEXT [--budget DOLLARS] [--max RUNS] [--days N] [--check COMMAND], with the options anywhere.
// The command is in quotes, or else runs to the next option or the end of its line. Other options are part of the text.
func ParseGoal(text string) (spec GoalSpec, err error) {
	for {
		at := goalOption.FindStringSubmatchIndex(text)
		if at == nil {
			break
		}
		name := strings.ToLower(text[at[2]:at[3]])
		spec.Text += text[:at[0]]
		var value string
		value, text = cutValue(text[at[1]:], name == "check")
		if err := spec.set(name, value); err != nil {
			return spec, err
		}
	}
	if spec.Text = strings.TrimSpace(spec.Text + text); spec.Text == "" {
		return spec, run.Invalidf("say what the goal is, as in: /goal make the tests pass --budget 10 --check \"make test\"")
	}
	return spec, nil
}

func cutValue(text string, wholeLine bool) (value, rest string) {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		if value, rest, closed := strings.Cut(text[1:], text[:1]); closed {
			return value, rest
		}
	}
	stops := " \t\r\n"
	if wholeLine {
		stops = "\r\n"
	}
	end := strings.IndexAny(text+"\n", stops)
	if next := goalOption.FindStringIndex(text[:end]); next != nil {
		end = next[0]
	}
	return strings.TrimSpace(text[:end]), text[end:]
}

func (spec *GoalSpec) set(name, value string) error {
	number, err := strconv.ParseFloat(strings.TrimPrefix(value, "$"), 64)
	switch valid := err == nil && number > 0; {
	case name == "check" && value != "":
		spec.Check = value
	case name == "budget" && valid:
		spec.BudgetCents, err = run.Cents(number)
		return err
	case name == "max" && valid && number <= 1e6 && number == float64(int(number)):
		spec.MaxRuns = int(number)
	case name == "days" && valid && number <= 3650:
		spec.Days = number
	default:
		return run.Invalidf("--%s cannot be %q: write --budget 12.50 (dollars), --max 20 (runs), --days 3 or --check \"make test\"", name, run.Headline(value, 40))
	}
	return nil
}
