package gateway

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func FuzzFieldsOfAgreesWithTheStandardLibrary(f *testing.F) {
	for _, body := range []string{
		`{}`, ` { "a" : [1, {"b": null}] , "a": "x" } `, `{"mod\u0065l":"m"}`, "{\"a\":\"\xff\"}", `{"a":"\ud800"}`,
		``, `[]`, `"text"`, `{`, `{"a"}`, `{"a":}`, `{"a":1,}`, `{"a":1}{}`, `{"a":1} x`, `{"a":[1}`, `{1:2}`,
		`{"a":` + strings.Repeat("[", 100_000),
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		fields, err := fieldsOf(body)
		isObject := json.Valid(body) && gjson.ParseBytes(body).IsObject()
		if (err == nil) != isObject {
			t.Fatalf("for %.100q got the error %v", body, err)
		}
		if !isObject {
			return
		}
		var want map[string]json.RawMessage
		must(t, json.Unmarshal(body, &want))
		got := map[string]string{}
		for _, member := range fields {
			got[member.key] = string(member.value)
		}
		for key, value := range want {
			if got[key] != string(value) {
				t.Errorf("in %q the key %q has %q, want %q", body, key, got[key], value)
			}
		}
	})
}

func TestOnlyAPageOfEachStretchCounts(t *testing.T) {
	const page = 6000
	stretch := func(bytes int) string { return strings.Repeat("x", bytes) }
	for _, c := range []struct {
		body    string
		counted int
	}{
		{strings.Repeat("word ", 10_000), 50_000},
		{stretch(page), page},
		{stretch(page + 1), page},
		{stretch(page) + " " + stretch(page), 2*page + 1},
		{"ab " + stretch(3*page) + `",` + stretch(2*page) + " end", 2*page + 9},
	} {
		if got, want := estimatePrompt([]byte(c.body)), estimateTokens(c.counted); got != want {
			t.Errorf("%d bytes gave %d tokens, want %d", len(c.body), got, want)
		}
	}
}
