package gateway

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

const (
	statusOverloaded = 529
	// A reset time is kept between these, so that a skewed clock neither hammers the provider nor parks a key for good.
	minWait = 100 * time.Millisecond
	maxWait = 31 * 24 * time.Hour
)

// resetTime returns when a refused request may be sent again, or zero if the provider does not say.
func resetTime(status int, header http.Header, body []byte, now time.Time) time.Time {
	if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable && status != statusOverloaded {
		return time.Time{}
	}
	wait, stated := retryAfter(header, body, now)
	// The buckets' headers come with every response, and say nothing about an overload.
	if !stated && status == http.StatusTooManyRequests {
		wait, stated = bucketWait(header, now)
	}
	if !stated {
		return time.Time{}
	}
	return now.Add(min(max(wait, minWait), maxWait))
}

func retryAfter(header http.Header, body []byte, now time.Time) (time.Duration, bool) {
	for _, text := range []string{
		header.Get("Retry-After-Ms") + "ms",
		header.Get("Retry-After") + "s",
		gjson.GetBytes(body, "error.details.#.retryDelay|0").Str,
		gjson.GetBytes(body, "0.error.details.#.retryDelay|0").Str,
	} {
		if wait, err := time.ParseDuration(text); err == nil {
			return wait, true
		}
	}
	at, err := http.ParseTime(header.Get("Retry-After"))
	return at.Sub(now), err == nil
}

// bucketWait is the time until every empty bucket has refilled or, if none is empty, until the first does.
func bucketWait(header http.Header, now time.Time) (time.Duration, bool) {
	var all, empty []time.Duration
	add := func(wait time.Duration, remaining string) {
		all = append(all, wait)
		if header.Get(remaining) == "0" {
			empty = append(empty, wait)
		}
	}
	for _, bucket := range []string{"requests", "tokens", "input-tokens", "output-tokens"} {
		if at, err := time.Parse(time.RFC3339, header.Get("Anthropic-Ratelimit-"+bucket+"-Reset")); err == nil {
			add(at.Sub(now), "Anthropic-Ratelimit-"+bucket+"-Remaining")
		}
		if wait, err := time.ParseDuration(header.Get("X-Ratelimit-Reset-" + bucket)); err == nil {
			add(wait, "X-Ratelimit-Remaining-"+bucket)
		}
	}
	// A subscription has one window, whose end is given in Unix seconds.
	seconds, err := strconv.ParseInt(header.Get("Anthropic-Ratelimit-Unified-Reset"), 10, 64)
	if err == nil && header.Get("Anthropic-Ratelimit-Unified-Status") == "rejected" {
		empty = append(empty, time.Unix(seconds, 0).Sub(now))
	}
	switch {
	case len(empty) > 0:
		return slices.Max(empty), true
	case len(all) > 0:
		return slices.Min(all), true
	default:
		return 0, false
	}
}
