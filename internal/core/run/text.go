package run

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Readable replaces NUL and broken UTF-8, which PostgreSQL refuses.
func Readable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// Clip keeps the start and the end of s, limit bytes in all, and marks the cut.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	head, tail := limit/2, len(s)-limit/2
	for head > 0 && !utf8.RuneStart(s[head]) {
		head--
	}
	for tail < len(s) && !utf8.RuneStart(s[tail]) {
		tail++
	}
	return fmt.Sprintf("%s\n[… %d bytes cut …]\n%s", s[:head], tail-head, s[tail:])
}

// Headline returns s on one line of at most limit characters.
func Headline(s string, limit int) string {
	s = s[:min(len(s), limit*16)]
	line := []rune(strings.Join(strings.Fields(Readable(s)), " "))
	if len(line) <= limit {
		return string(line)
	}
	return string(line[:limit-1]) + "…"
}
