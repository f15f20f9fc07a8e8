package run

import "slices"

// Effort is how much a model is asked to think.
type Effort string

// The levels of effort.
const (
	EffortNone    Effort = "none"
	EffortMinimal Effort = "minimal"
	EffortLow     Effort = "low"
	EffortMedium  Effort = "medium"
	EffortHigh    Effort = "high"
	EffortXHigh   Effort = "xhigh"
	EffortMax     Effort = "max"
)

// Efforts lists the levels, from the lowest to the highest.
var Efforts = []Effort{EffortNone, EffortMinimal, EffortLow, EffortMedium, EffortHigh, EffortXHigh, EffortMax}

// Validate accepts a known level, or none at all.
func (e Effort) Validate() error {
	if e != "" && !slices.Contains(Efforts, e) {
		return Invalidf("unknown effort %q: choose none, minimal, low, medium, high, xhigh or max", Headline(string(e), 40))
	}
	return nil
}

// Among returns the level that comes closest to e among those that a model takes, which must be in order: the highest
// that is not above e, or else the lowest. It returns "" if e is empty, or if the model takes none.
func (e Effort) Among(levels []Effort) Effort {
	if e == "" || len(levels) == 0 {
		return ""
	}
	closest := levels[0]
	for _, level := range levels {
		if slices.Index(Efforts, level) <= slices.Index(Efforts, e) {
			closest = level
		}
	}
	return closest
}
