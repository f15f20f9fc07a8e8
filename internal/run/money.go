package run

import (
	"fmt"
	"math"
)

// MicrosPerCent converts the budgets that people set.
const MicrosPerCent = 10_000

// Dollars writes micro-dollars for people, with more digits for small sums.
func Dollars(micros int64) string {
	if micros > 0 && micros < 100_000 {
		return fmt.Sprintf("$%.4f", float64(micros)/1e6)
	}
	return fmt.Sprintf("$%.2f", float64(micros)/1e6)
}

// Cents converts a budget that a person gave in dollars. Zero stands for none.
func Cents(dollars float64) (int64, error) {
	if dollars == 0 || (dollars >= 0.01 && dollars <= 1e7) {
		return int64(math.Round(dollars * 100)), nil
	}
	return 0, Invalidf("a budget must be from 0.01 to 10000000 dollars")
}
