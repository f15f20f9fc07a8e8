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

// GoalSpec is the parsed text of a /goal or /loop command. A limit that was not given is zero.
type GoalSpec struct {
	Text, Check string
	BudgetCents int64
	MaxRuns     int
	Days        float64
}

// dashes is a character class of the dashes that keyboards and word processors substitute for two hyphens.
const dashes = `\x{2012}-\x{2015}\x{2212}`

var (
	// goalOption matches an option up to the start of its value, and captures its name.
	goalOption = regexp.MustCompile(`(?i)(?:^|[\s\p{Zs}])(?:--|-?[` + dashes + `][-` + dashes + `]?)(budget|max|days|check)(?:=|[\t\p{Zs}]+|$)`)
	// optionLike matches a word that starts with any kind of dash. It captures the word and, if a number follows, its first digit.
	optionLike = regexp.MustCompile(`(?i)(?:(?:^|[\s\p{Zs}])-|--[\t\p{Zs}]?|[` + dashes + `][\t\p{Zs}]?)([a-z]+(?:[-_][a-z]+)*)(?:[\s\p{Zs}=:$]*\.?(\d))?`)
	// singleHyphen matches a word such as -max, which may well be an option of the check's own command.
	singleHyphen = regexp.MustCompile(`^-[^-]`)

	// closingQuotes maps each opening quote to the characters that may close it, the likeliest first.
	closingQuotes = map[rune]string{'"': `"”`, '\'': `'’`, '“': `”"“`, '„': `“”"`, '‘': `’'`, '«': `»`}
	// optionSynonyms are names that people guess for the options.
	optionSynonyms = map[string]string{
		"cost": "budget", "maxcost": "budget", "dollars": "budget", "usd": "budget",
		"runs": "max", "maxruns": "max", "passes": "max", "maxpasses": "max", "maxdays": "days",
	}
)

// ParseGoal parses TEXT [--budget DOLLARS] [--max RUNS] [--days N] [--check COMMAND]. The options may come anywhere.
// The command is either quoted, or runs up to the next option or the end of its line. Unknown options stay in the
// text, but one that looks like a mistyped limit is an error, because the goal would otherwise run without that limit.
func ParseGoal(text string) (spec GoalSpec, err error) {
	for {
		match := goalOption.FindStringSubmatchIndex(text)
		if match == nil {
			break
		}
		name := strings.ToLower(text[match[2]:match[3]])
		spec.Text += text[:match[0]]
		value, rest, quoted := cutQuoted(text[match[1]:])
		if !quoted {
			value, rest = cutUnquoted(text[match[1]:], name == "check")
			// An unquoted command takes the rest of its line, and so could hide a mistyped option.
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

// cutUnquoted splits off the first word or, if wholeLine is set, the rest of the line. It stops earlier at another option.
func cutUnquoted(text string, wholeLine bool) (value, rest string) {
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
	for _, match := range optionLike.FindAllStringSubmatchIndex(text, -1) {
		written = strings.TrimSpace(text[match[0]:match[3]])
		word := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(text[match[2]:match[3]]))
		hasNumber := match[4] >= 0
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

// limitResembling returns the limit that a word seems to mean: "budget", "max", "days", or "" for none.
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

// set validates and stores the value of one option.
func (spec *GoalSpec) set(name, value string) error {
	number, err := strconv.ParseFloat(strings.TrimPrefix(value, "$"), 64)
	positive := err == nil && number > 0
	switch {
	case name == "check" && value != "":
		spec.Check = value
	case name == "budget" && positive:
		spec.BudgetCents, err = run.Cents(number)
		return err
	case name == "max" && positive && number <= 1e6 && number == float64(int(number)):
		spec.MaxRuns = int(number)
	case name == "days" && positive && number <= 3650:
		spec.Days = number
	default:
		return run.Invalidf("--%s cannot be %q: write --budget 12.50 (dollars), --max 20 (runs), --days 3 or --check \"make test\"", name, run.Headline(value, 40))
	}
	return nil
}
