package run

import (
	"strconv"
	"strings"
	"time"
)

// Duration is written as in "90s", "15m", "2h" or "7d".
type Duration time.Duration

// Day is the unit d.
const Day = Duration(24 * time.Hour)

// String leaves out the units that are zero.
func (d Duration) String() string {
	if d > 0 && d%Day == 0 {
		return strconv.FormatInt(int64(d/Day), 10) + "d"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(time.Duration(d).String())
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	written, unit := strings.ToLower(string(text)), time.Duration(1)
	if days, ok := strings.CutSuffix(written, "d"); ok {
		written, unit = days+"h", 24
	}
	parsed, err := time.ParseDuration(written)
	if err != nil || parsed < 0 || parsed*unit/unit != parsed {
		return Invalidf("%q is not a duration: write it as in 90s, 15m, 2h or 7d", text)
	}
	*d = Duration(parsed * unit)
	return nil
}
