package run

import (
	"strconv"
	"strings"
	"time"
)

// Duration is a time.Duration that is read and written as in "90s", "15m", "2h" or "7d".
type Duration time.Duration

// Day is 24 hours, written "1d".
const Day = Duration(24 * time.Hour)

// String formats the duration without trailing units that are zero: "2h", not "2h0m0s".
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
	written := strings.ToLower(string(text))
	// time.ParseDuration knows no days, so they are parsed as hours and then multiplied.
	factor := time.Duration(1)
	if days, ok := strings.CutSuffix(written, "d"); ok {
		written = days + "h"
		factor = 24
	}
	parsed, err := time.ParseDuration(written)
	overflows := parsed*factor/factor != parsed
	if err != nil || parsed < 0 || overflows {
		return Invalidf("%q is not a duration: write it as in 90s, 15m, 2h or 7d", text)
	}
	*d = Duration(parsed * factor)
	return nil
}
