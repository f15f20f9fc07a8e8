package directive

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/dispatch/dispatch/internal/core/run"
)

// GoalSpec is what follows /goal or /loop. A zero limit was not given.
type GoalSpec struct {
	Text, Check string
	BudgetCents int64
	MaxRuns     int
	Days        float64
}

// dashes are what keyboards and word processors put in place of two hyphens.
const dashes = `\x{2012}-\x{2015}\x{2212}`

var (
	goalOption = regexp.MustCompile(`(?i)(?:^|[\s\p{Zs}])(?:--|-?[` + dashes + `][-` + dashes + `]?)(budget|max|days|check)(?:=|[\t\p{Zs}]+|$)`)
	// optionLike captures a word that starts with any dash, and the first digit of a number that follows it.
	optionLike = regexp.MustCompile(`(?i)(?:(?:^|[\s\p{Zs}])-|--[\t\p{Zs}]?|[` + dashes + `][\t\p{Zs}]?)([a-z]+(?:[-_][a-z]+)*)(?:[\s\p{Zs}=:$]*\.?(\d))?`)
	// singleHyphen starts the options of many commands.
	singleHyphen = regexp.MustCompile(`^-[^-]`)

	closingQuotes = map[rune]string{'"': `"”`, '\'': `'’`, '“': `”"“`, '„': `“”"`, '‘': `’'`, '«': `»`}
	// optionSynonyms are names that people guess for the options.
	optionSynonyms = map[string]string{
		"cost": "budget", "maxcost": "budget", "dollars": "budget", "usd": "budget",
		"runs": "max", "maxruns": "max", "passes": "max", "maxpasses": "max", "maxdays": "days",
	}
)

// ParseGoal reads TEXT [--budget DOLLARS] [--max RUNS] [--days N] [--check COMMAND], with the options anywhere.
// The command is in quotes, or else runs to the next option or the end of its line. Other options are part of the text,
// but one that looks like a mistyped limit is refused, since the goal would otherwise run without that limit.
func ParseGoal(text string) (spec GoalSpec, err error) {
	for {
		at := goalOption.FindStringSubmatchIndex(text)
		if at == nil {
			break
		}
		name := strings.ToLower(text[at[2]:at[3]])
		spec.Text += text[:at[0]]
		value, rest, quoted := cutQuoted(text[at[1]:])
		if !quoted {
			value, rest = cutBare(text[at[1]:], name == "check")
			// A bare command swallows the rest of its line, a mistyped option included.
			if written, meant := findNearMiss(value); meant != "" && !singleHyphen.MatchString(written) {
				return spec, run.Invalidf("%q is not an option of a goal: write --%s, or put the command of --check in quotes", written, meant)
			}
		}
		if err := spec.set(name, value); err != nil {
			return spec, err
		}
		text = rest
	}
	spec.Text = strings.TrimSpace(spec.Text + text)
	for _, stretch := range prose(spec.Text) {
		if written, meant := findNearMiss(stretch); meant != "" {
			return spec, run.Invalidf("%q is not an option of a goal: write --%s and its value, or put it in `backticks` if it is part of the task", written, meant)
		}
	}
	if spec.Text == "" {
		return spec, run.Invalidf("say what the goal is, as in: /goal make the tests pass --budget 10 --check \"make test\"")
	}
	return spec, nil
}

// cutQuoted splits off a leading value in straight or typographic quotes.
func cutQuoted(text string) (value, rest string, found bool) {
	opening, size := utf8.DecodeRuneInString(text)
	inside := text[size:]
	// Quotes are tried in the order of closingQuotes, so that another kind of quote within the value stays in it.
	for _, closing := range closingQuotes[opening] {
		if value, rest, found := strings.Cut(inside, string(closing)); found {
			return value, rest, true
		}
	}
	return "", text, false
}

// cutBare splits off a leading word, or else the line up to the next option.
func cutBare(text string, wholeLine bool) (value, rest string) {
	ends := unicode.IsSpace
	if wholeLine {
		ends = func(r rune) bool { return r == '\r' || r == '\n' }
	}
	end := strings.IndexFunc(text+"\n", ends)
	if next := goalOption.FindStringIndex(text[:end]); next != nil {
		end = next[0]
	}
	return strings.TrimSpace(text[:end]), text[end:]
}

// findNearMiss returns the first word of text that looks like a mistyped option, and the option that it resembles.
func findNearMiss(text string) (written, meant string) {
	for _, at := range optionLike.FindAllStringSubmatchIndex(text, -1) {
		written = strings.TrimSpace(text[at[0]:at[3]])
		word := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(text[at[2]:at[3]]))
		hasNumber := at[4] >= 0
		if hasNumber {
			meant = limitResembling(word)
		} else if strings.HasPrefix(written, "--") && word != "check" && oneTypoApart(word, "check") {
			meant = "check"
		}
		if meant != "" {
			return written, meant
		}
	}
	return "", ""
}

func limitResembling(word string) string {
	if strings.Contains(word, "budget") || (word[0] == 'b' && levenshtein.ComputeDistance(word, "budget") <= 2) {
		return "budget"
	}
	for _, name := range []string{"budget", "max", "days"} {
		if oneTypoApart(word, name) {
			return name
		}
	}
	return optionSynonyms[word]
}

// oneTypoApart reports whether word is name, or differs from it by one letter or by two neighbours that are swapped.
func oneTypoApart(word, name string) bool {
	for i := 1; i < len(name); i++ {
		if word == name[:i-1]+name[i:i+1]+name[i-1:i]+name[i+1:] {
			return true
		}
	}
	return levenshtein.ComputeDistance(word, name) <= 1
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
