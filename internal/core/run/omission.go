package run

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxOmissions is how many omissions one repo's saved work lists by name. The rest are counted.
const MaxOmissions = 100

// OmissionReason says why something is not in saved work.
type OmissionReason string

// The reasons to leave something out.
const (
	// OmittedUnreadable is a file or folder that could not be read.
	OmittedUnreadable OmissionReason = "unreadable"
	// OmittedSpecial is a pipe, a socket or a device, which git cannot store.
	OmittedSpecial OmissionReason = "special"
	// OmittedRefused is a file whose name or content git does not accept.
	OmittedRefused OmissionReason = "refused"
	// OmittedDamaged is a ref or a commit that is incomplete, or unsafe to check out.
	OmittedDamaged OmissionReason = "damaged"
	// OmittedSecret is an untracked file that looks like a secret.
	OmittedSecret OmissionReason = "secret"
	// OmittedTooLarge is an untracked file over the size limit.
	OmittedTooLarge OmissionReason = "too_large"
	// OmittedNoRoom is an untracked file for which the host's disk had no room.
	OmittedNoRoom OmissionReason = "no_room"
	// OmittedToken is a file or a commit that holds one of the run's own tokens.
	OmittedToken OmissionReason = "token"
	// OmittedFilter is a file that one of the checkout's git filters could not convert.
	OmittedFilter OmissionReason = "filter"
)

var omissionPhrases = map[OmissionReason]string{
	OmittedUnreadable: "it could not be read",
	OmittedSpecial:    "git cannot store a pipe, a socket or a device",
	OmittedRefused:    "git does not accept it",
	OmittedDamaged:    "it is damaged or unsafe",
	OmittedSecret:     "it looks like a secret, and was never staged",
	OmittedTooLarge:   "it is over 100 MiB, and was never staged",
	OmittedNoRoom:     "the host's disk has no room for it, and it was never staged",
	OmittedToken:      "it holds a token or a secret that the agent was given",
	OmittedFilter:     "a git filter could not convert it",
}

// Omission is one thing that is in a space's tree and not in its saved work. It has a Path or a Ref.
type Omission struct {
	// Path is a file, or a folder if it ends in a slash, from the top of the repo. See QuotePath.
	Path string `json:"path,omitempty"`
	// Ref is a ref's name, or a commit's id.
	Ref    string         `json:"ref,omitempty"`
	Reason OmissionReason `json:"reason"`
	// Detail adds to the reason, on one line.
	Detail string `json:"detail,omitempty"`
}

// String names the thing and the reason, on one line.
func (o Omission) String() string {
	phrase, known := omissionPhrases[o.Reason]
	if !known {
		phrase = string(o.Reason)
	}
	if o.Detail != "" {
		phrase += " (" + o.Detail + ")"
	}
	return o.Path + o.Ref + ": " + phrase
}

// LeftOut lists what a save omitted. All of it is still in the space's tree.
type LeftOut struct {
	Items []Omission `json:"items,omitempty"`
	// More counts the omissions beyond MaxOmissions.
	More int `json:"more,omitempty"`
}

// Add records an omission, unless that path or ref is listed already. It takes names as they are on disk, and makes them safe to store and print.
func (l *LeftOut) Add(o Omission) {
	o.Path = QuotePath(o.Path)
	o.Ref = QuotePath(o.Ref)
	o.Detail = QuotePath(Headline(o.Detail, 200))
	l.addQuoted(o)
}

// Merge adds the omissions of other.
func (l *LeftOut) Merge(other LeftOut) {
	for _, o := range other.Items {
		l.addQuoted(o)
	}
	l.More += other.More
}

// addQuoted is Add for an omission whose names are already quoted.
func (l *LeftOut) addQuoted(o Omission) {
	isSame := func(listed Omission) bool { return listed.Path == o.Path && listed.Ref == o.Ref }
	if slices.ContainsFunc(l.Items, isSame) {
		return
	}
	if len(l.Items) >= MaxOmissions {
		l.More++
		return
	}
	// Copies of a Work share this slice. Clipping it makes append allocate a new one, which leaves theirs alone.
	l.Items = append(slices.Clip(l.Items), o)
}

// Count returns the number of omissions, listed or not.
func (l LeftOut) Count() int { return len(l.Items) + l.More }

// MayHave reports whether a path may have been omitted: either it is listed, or the list is incomplete. The path may be quoted.
func (l LeftOut) MayHave(path string) bool {
	shown := QuotePath(UnquotePath(path))
	return l.More > 0 || slices.ContainsFunc(l.Items, func(o Omission) bool { return o.Path == shown })
}

// QuotePath returns a name as it is, or as a quoted Go string if it starts with a quote or holds anything but printable UTF-8.
func QuotePath(name string) string {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unprintable) || strings.HasPrefix(name, `"`) {
		return strconv.Quote(name)
	}
	return name
}

// UnquotePath undoes QuotePath.
func UnquotePath(shown string) string {
	if !strings.HasPrefix(shown, `"`) {
		return shown
	}
	name, err := strconv.Unquote(shown)
	if err != nil {
		return shown
	}
	return name
}

// LeftOutError names the first few things that were left out of works. It is nil if nothing was.
func LeftOutError(works []Work) error {
	lines := LeftOutLines(works, 3)
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "; "))
}

// LeftOutLines describes what was left out of works, in a line for each of at most limit omissions and one that counts the rest.
// With several repos, each line starts with its repo's name.
func LeftOutLines(works []Work, limit int) []string {
	var lines []string
	total := 0
	for _, work := range works {
		total += work.LeftOut.Count()
		shown := min(len(work.LeftOut.Items), limit-len(lines))
		for _, o := range work.LeftOut.Items[:shown] {
			if len(works) > 1 {
				lines = append(lines, work.Name+": "+o.String())
			} else {
				lines = append(lines, o.String())
			}
		}
	}
	if rest := total - len(lines); rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", rest))
	}
	return lines
}
