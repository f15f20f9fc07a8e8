package store

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSearchWords(t *testing.T) {
	for text, want := range map[string]string{
		"What's the port? The PORT!": "port",
		"parseHTTPBody user_id URLs": "parse http body parsehttpbody user id userid urls",
		"用Go写数据库":                    "用 go 写数 数据 据库",
		"1 2 3 4 5 6 7 8 9 10":       "1 2 3 4 7 8 9 10",
	} {
		if got := strings.Join(SearchWords(text, 8), " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestSearchWordsHoldNoSyntax(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, word := range SearchWords(rapid.String().Draw(t, "text"), 8) {
			if word == "" || strings.ContainsFunc(word, separates) || strings.Contains(word, "_") {
				t.Fatalf("word %q", word)
			}
		}
	})
}
