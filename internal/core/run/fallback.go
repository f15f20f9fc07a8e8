package run

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// MaxFallbacks is how many fallbacks a run may list.
	MaxFallbacks = 8
	// maxFailovers is how many of its latest failovers a run's log keeps. Its events have them all.
	maxFailovers = 20
)

// Fallback says where a run's model calls go while its own model cannot serve them.
//
// Once the run is accepted it has the form [CREDENTIAL:]PROVIDER/NAME. A request may also give one word: a stored
// credential or a provider, for the run's own model there, or a model's short name.
type Fallback string

// NoFallback turns off the fallbacks of the agent and the space. A request must list it alone.
const NoFallback Fallback = "none"

var fallbackWord = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]*$`)

// FallbackOf joins the name of a stored credential, which may be empty, and a model.
func FallbackOf(credential string, model Model) Fallback {
	if credential == "" {
		return Fallback(model)
	}
	return Fallback(credential + ":" + string(model))
}

// IsNone reports whether the fallback is NoFallback, in any letter case.
func (f Fallback) IsNone() bool { return strings.EqualFold(string(f), string(NoFallback)) }

// IsWord reports whether the fallback is a single word, whose meaning depends on the stored credentials.
func (f Fallback) IsWord() bool { return fallbackWord.MatchString(string(f)) }

// Split returns the name of the stored credential, if the fallback has one, and its model.
func (f Fallback) Split() (credential string, model Model) {
	// A model's name may hold colons too, but only after its provider's slash.
	before, after, found := strings.Cut(string(f), ":")
	if !found || !fallbackWord.MatchString(before) {
		return "", Model(f)
	}
	return before, Model(after)
}

// SpareCredentials returns the names of the stored credentials that the fallbacks may hold in reserve for the choice's own model.
func (c Choice) SpareCredentials() []string {
	var names []string
	for _, fallback := range c.Fallbacks {
		name, model := fallback.Split()
		switch {
		case fallback.IsWord():
			names = append(names, strings.ToLower(string(fallback)))
		case name != "" && model.Plain() == c.Model.Plain():
			names = append(names, strings.ToLower(name))
		}
	}
	return names
}

func validateFallbacks(fallbacks []Fallback) error {
	if len(fallbacks) > MaxFallbacks {
		return Invalidf("%d fallbacks is over the limit of %d: list fewer", len(fallbacks), MaxFallbacks)
	}
	if len(fallbacks) > 1 && slices.ContainsFunc(fallbacks, Fallback.IsNone) {
		return Invalidf("the fallback %q turns fallbacks off: give it alone", NoFallback)
	}
	for _, fallback := range fallbacks {
		if err := validateName(string(fallback)); err != nil {
			return err
		}
		if fallback.IsWord() {
			continue
		}
		_, model := fallback.Split()
		if err := model.Validate(); err != nil {
			return Invalidf("the fallback %q: %v", fallback, err)
		}
	}
	return nil
}

// Failover records that a run's model calls moved to a fallback, or back to its own model.
type Failover struct {
	Time time.Time `json:"time"`
	// Position is 0 for the run's own model, and counts its fallbacks from 1.
	Position int   `json:"position"`
	Model    Model `json:"model"`
	// Credential says where the key came from.
	Credential string `json:"credential"`
	// Reason says why the calls left the model that served them before.
	Reason string `json:"reason"`
}

// Event returns the event that announces the failover.
func (f Failover) Event() Event {
	verb := "falling back to"
	if f.Position == 0 {
		verb = "back on"
	}
	event := Debug(CodeFailover, "%s %s (%s): %s", verb, f.Model, f.Credential, f.Reason)
	event.Name = string(f.Model)
	return event
}

// Share is what one model, with one credential, has served of a run that has fallbacks.
type Share struct {
	Model      Model  `json:"model"`
	Credential string `json:"credential"`
	Calls      int    `json:"calls"`
	CostMicros int64  `json:"costMicros"`
}

// String describes the share in a line.
func (s Share) String() string {
	calls := "calls"
	if s.Calls == 1 {
		calls = "call"
	}
	return fmt.Sprintf("%s (%s): %d %s, %s", s.Model, s.Credential, s.Calls, calls, Dollars(s.CostMicros))
}

// AddFailover adds a failover to the log, and drops the oldest if there are too many.
func (l *Log) AddFailover(failover Failover) {
	l.Failovers = append(l.Failovers, failover)
	l.Failovers = l.Failovers[max(0, len(l.Failovers)-maxFailovers):]
}

// AddShare counts a finished call towards the model and the credential that served it.
func (l *Log) AddShare(call ModelCall) {
	i := slices.IndexFunc(l.ServedBy, func(s Share) bool { return s.Model == call.Model && s.Credential == call.Credential })
	if i < 0 {
		i = len(l.ServedBy)
		l.ServedBy = append(l.ServedBy, Share{Model: call.Model, Credential: call.Credential})
	}
	l.ServedBy[i].Calls++
	l.ServedBy[i].CostMicros += call.Usage.CostMicros
}

// Serving returns the position of the model that served the run's last call: 0 for its own, and from 1 for its fallbacks.
func (l Log) Serving() int {
	if len(l.Failovers) == 0 {
		return 0
	}
	return l.Failovers[len(l.Failovers)-1].Position
}
