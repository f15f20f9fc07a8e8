package run

import (
	"math"
	"strconv"
	"strings"
)

// Size is a number of bytes, written as in "512MiB" or "4G". All units are powers of 1024.
type Size int64

// The units of Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// sizeUnits lists the units, the largest first.
var sizeUnits = []struct {
	name string
	size Size
}{{"TiB", TiB}, {"GiB", GiB}, {"MiB", MiB}, {"KiB", KiB}, {"B", 1}}

// String rounds to one decimal of the largest unit that fits.
func (s Size) String() string {
	for _, unit := range sizeUnits {
		if s >= unit.size {
			number := strconv.FormatFloat(float64(s)/float64(unit.size), 'f', 1, 64)
			return strings.TrimSuffix(number, ".0") + " " + unit.name
		}
	}
	return "0 B"
}

// MarshalText implements encoding.TextMarshaler. Unlike String, it is exact.
func (s Size) MarshalText() ([]byte, error) {
	for _, unit := range sizeUnits {
		if s != 0 && s%unit.size == 0 {
			return []byte(strconv.FormatInt(int64(s/unit.size), 10) + unit.name), nil
		}
	}
	return []byte("0"), nil
}

// UnmarshalText implements encoding.TextUnmarshaler. Every number but 0 needs a unit.
func (s *Size) UnmarshalText(text []byte) error {
	written := strings.ToUpper(string(text))
	if written == "0" {
		*s = 0
		return nil
	}
	digits := strings.TrimRight(written, "KMGTIB ")
	suffix := strings.TrimSpace(written[len(digits):])
	invalid := Invalidf("%q is not a size: write it as in 512M, 4G or 1.5GiB", text)
	number, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		return invalid
	}
	bytes := number * float64(unitNamed(suffix))
	// The upper bound leaves room to add a few sizes up without an overflow.
	inRange := bytes >= 1 && bytes < math.MaxInt64/4
	if !inRange {
		return invalid
	}
	*s = Size(bytes)
	return nil
}

// unitNamed returns the unit that an upper-case suffix such as G, GB or GIB stands for, or 0 if there is none.
func unitNamed(suffix string) Size {
	for _, unit := range sizeUnits {
		letter := unit.name[:1]
		if suffix == letter || suffix == letter+"B" || suffix == letter+"IB" {
			return unit.size
		}
	}
	return 0
}
