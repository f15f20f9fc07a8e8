package pull

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
)

// What starts work in a watched repo, unless the watch says otherwise.
const (
	DefaultHandle      = "dispatch"
	DefaultLabel       = "dispatch"
	DefaultReviewLabel = "dispatch-review"
)

// WatchSettings are what the owner chooses for a watch.
type WatchSettings struct {
	// Repo is a linked repo's name, a git URL, or the path of a checkout whose upstream is meant.
	Repo string `json:"repo"`
	// Label on an issue starts work, and ReviewLabel on a pull request a review.
	Label       string `json:"label,omitempty"`
	ReviewLabel string `json:"reviewLabel,omitempty"`
	// Handle is the name that people mention, assign, or ask for a review.
	Handle string `json:"handle,omitempty"`
	// Users maps logins on the forge to Dispatch's users, with whose rights their runs then act.
	Users map[string]string `json:"users,omitempty"`
	Agent string            `json:"agent,omitempty"`
	run.Choice
	Check string `json:"check,omitempty"`
	Base  string `json:"base,omitempty"`
	Draft bool   `json:"draft,omitempty"`
	Terms
}

// Watch lets people start work in a repo from its forge.
type Watch struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	// WatchSettings has the repo as new spaces are to name it: by its linked name, or else by its URL.
	WatchSettings
	// Path is the repo's path on its forge, and Upstream its clone URL.
	Path     string `json:"path"`
	Upstream string `json:"upstream"`
	// Problem is why the forge could not be read at the last try.
	Problem string `json:"problem,omitempty"`
}

// WatchRecord is a watch as it is stored.
type WatchRecord struct {
	Watch
	// SealedSecret is the encrypted secret of the watch's webhook.
	SealedSecret string `json:"sealedSecret"`
	// Since is the time before which nothing on the forge counts. Cursor is the time up to which it has been read.
	Since  time.Time `json:"since"`
	Cursor time.Time `json:"cursor"`
}

// Complete checks the settings, and fills in their defaults.
func (s *WatchSettings) Complete() error {
	s.Handle = cmp.Or(strings.TrimPrefix(strings.TrimSpace(s.Handle), "@"), DefaultHandle)
	s.Label = cmp.Or(strings.TrimSpace(s.Label), DefaultLabel)
	s.ReviewLabel = cmp.Or(strings.TrimSpace(s.ReviewLabel), DefaultReviewLabel)
	if !directive.Mentionable(s.Handle) {
		return run.Invalidf("%q cannot be mentioned: give a login, such as dispatch-bot", run.Headline(s.Handle, 60))
	}
	if err := (Options{Base: s.Base, Terms: s.Terms}).Validate(run.Owner); err != nil {
		return err
	}
	s.Terms = s.Terms.Or(Terms{})
	return run.Request{Prompt: "none", Agent: s.Agent, Choice: s.Choice, Check: s.Check}.Validate()
}

// UserOf returns the user for whom a person on the forge acts. One who is not mapped gets an id of their own, which has a member's rights.
func (s WatchSettings) UserOf(login string) string {
	return cmp.Or(s.Users[strings.ToLower(login)], "forge:"+strings.ToLower(login))
}

// IsHandle reports whether a login is the watch's handle. GitHub puts a suffix on that of an App.
func (s WatchSettings) IsHandle(login string) bool {
	return strings.EqualFold(strings.TrimSuffix(login, "[bot]"), s.handle())
}

func (s WatchSettings) handle() string { return cmp.Or(s.Handle, DefaultHandle) }

// Ask is what a comment asks of Dispatch.
type Ask int

// A comment asks for a review if the word follows the mention, and for work with any other mention.
const (
	AsksNothing Ask = iota
	AsksForWork
	AsksForReview
)

// quotedLine matches a line that a comment only quotes.
var quotedLine = regexp.MustCompile(`(?m)^ {0,3}>.*$`)

// AskOf reads a comment. A mention in a quotation or in code asks nothing, and neither does anything that Dispatch wrote.
func (s WatchSettings) AskOf(comment string) Ask {
	said := quotedLine.ReplaceAllString(comment, "")
	if IsOurs(comment) || len(directive.Mentions(said, []string{s.handle()})) == 0 {
		return AsksNothing
	}
	review := regexp.MustCompile(`(?i)@` + regexp.QuoteMeta(s.handle()) + `[\s,:]+(please,?\s+)?review\b`)
	if review.MatchString(said) {
		return AsksForReview
	}
	return AsksForWork
}
