package providererr

import (
	"net/http"
	"testing"
	"time"
)

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const gemini = `{"error":{"details":[{"reason":"x"},{"retryDelay":"7s"}]}}`
	tests := []struct {
		name, header, body string
		want               time.Duration
		stated             bool
	}{
		{"seconds", "3", "", 3 * time.Second, true},
		{"a date that has passed", "Mon, 31 Dec 2029 23:59:00 GMT", "", -time.Minute, true},
		{"Gemini's body", "", gemini, 7 * time.Second, true},
		{"Gemini's body in an array", "", "[" + gemini + "]", 7 * time.Second, true},
		{"the header before the body", "3", gemini, 3 * time.Second, true},
		{"nonsense", "soon", "", 0, false},
		{"nothing", "", "", 0, false},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			got, stated := RetryAfter(http.Header{"Retry-After": {test.header}}, []byte(test.body), now)
			if got != test.want || stated != test.stated {
				t.Errorf("got %v, %t; want %v, %t", got, stated, test.want, test.stated)
			}
		})
	}
}

func TestResetTime(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const bucket = "anthropic-ratelimit-"
	for _, c := range []struct {
		status  int
		headers []string
		want    time.Duration
	}{
		{429, []string{"retry-after", "60"}, time.Minute},
		{529, []string{"retry-after", "2", "retry-after-ms", "1500"}, 1500 * time.Millisecond},
		{503, []string{"retry-after", "Tue, 01 Jan 2030 00:00:30 GMT"}, 30 * time.Second},
		{429, []string{"retry-after", "-5"}, minWait},
		{429, []string{"retry-after", "999999999"}, maxWait},
		{429, []string{"retry-after", "soon"}, 0},
		{429, []string{"x-ratelimit-reset-requests", "1s", "x-ratelimit-reset-tokens", "6m0s", "x-ratelimit-remaining-tokens", "0"}, 6 * time.Minute},
		{429, []string{"x-ratelimit-reset-requests", "9h", "x-ratelimit-reset-tokens", "6s"}, 6 * time.Second},
		{429, []string{bucket + "input-tokens-reset", "2030-01-01T00:00:09Z"}, 9 * time.Second},
		{529, []string{bucket + "input-tokens-reset", "2030-01-01T00:00:09Z"}, 0},
		{429, []string{bucket + "unified-reset", "1893459600", bucket + "unified-status", "rejected"}, time.Hour},
		{429, []string{bucket + "unified-reset", "1893459600", bucket + "unified-status", "allowed"}, 0},
	} {
		header := http.Header{}
		for i := 0; i < len(c.headers); i += 2 {
			header.Set(c.headers[i], c.headers[i+1])
		}
		if got := ResetTime(c.status, header, nil, now); got.IsZero() != (c.want == 0) || c.want != 0 && got.Sub(now) != c.want {
			t.Errorf("%d %v: got %v, want %v", c.status, c.headers, got, c.want)
		}
	}
}
