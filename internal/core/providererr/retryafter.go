package providererr

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// ShouldRetryHeader is the response header that tells the providers' SDKs whether to send a
// failed request again. The gateway sets it to "false" when another try cannot help.
const ShouldRetryHeader = "X-Should-Retry"

const (
	// statusOverloaded is Anthropic's status for an overloaded API.
	statusOverloaded = 529

	// ResetTime keeps a wait between minWait and maxWait, so that a skewed clock
	// neither causes a storm of requests nor suspends a key for good.
	minWait = 100 * time.Millisecond
	maxWait = 31 * 24 * time.Hour
)

// RetryAfter returns the wait that a response asks for, and whether it asks for one. It reads
// Retry-After-Ms, Retry-After in seconds or as a date, and the retryDelay that Gemini puts in
// the body, which may be nil. The wait is negative if the date has passed.
func RetryAfter(header http.Header, body []byte, now time.Time) (time.Duration, bool) {
	durations := []string{
		header.Get("Retry-After-Ms") + "ms",
		header.Get("Retry-After") + "s",
		gjson.GetBytes(body, "error.details.#.retryDelay|0").Str,
		gjson.GetBytes(body, "0.error.details.#.retryDelay|0").Str,
	}
	for _, text := range durations {
		if wait, err := time.ParseDuration(text); err == nil {
			return wait, true
		}
	}
	date, err := http.ParseTime(header.Get("Retry-After"))
	if err != nil {
		return 0, false
	}
	return date.Sub(now), true
}

// ResetTime returns when a request that met a rate limit or an overload may be sent again.
// It returns the zero time for any other status, and when the provider does not say.
func ResetTime(status int, header http.Header, body []byte, now time.Time) time.Time {
	if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable && status != statusOverloaded {
		return time.Time{}
	}
	wait, stated := RetryAfter(header, body, now)
	// The rate limit headers come with every response, so they say nothing about an overload.
	if !stated && status == http.StatusTooManyRequests {
		wait, stated = bucketWait(header, now)
	}
	if !stated {
		return time.Time{}
	}
	return now.Add(min(max(wait, minWait), maxWait))
}

// bucketWait reads the headers in which Anthropic and OpenAI describe their token buckets. It returns
// the time until every empty bucket has refilled or, if none is empty, until the first one refills.
func bucketWait(header http.Header, now time.Time) (time.Duration, bool) {
	var all, empty []time.Duration
	add := func(wait time.Duration, remainingHeader string) {
		all = append(all, wait)
		if header.Get(remainingHeader) == "0" {
			empty = append(empty, wait)
		}
	}
	for _, bucket := range []string{"requests", "tokens", "input-tokens", "output-tokens"} {
		if reset, err := time.Parse(time.RFC3339, header.Get("Anthropic-Ratelimit-"+bucket+"-Reset")); err == nil {
			add(reset.Sub(now), "Anthropic-Ratelimit-"+bucket+"-Remaining")
		}
		if wait, err := time.ParseDuration(header.Get("X-Ratelimit-Reset-" + bucket)); err == nil {
			add(wait, "X-Ratelimit-Remaining-"+bucket)
		}
	}
	// A Claude subscription has a single usage window, whose end is given in Unix seconds.
	if header.Get("Anthropic-Ratelimit-Unified-Status") == "rejected" {
		if seconds, err := strconv.ParseInt(header.Get("Anthropic-Ratelimit-Unified-Reset"), 10, 64); err == nil {
			empty = append(empty, time.Unix(seconds, 0).Sub(now))
		}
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
