package run

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Readable replaces NUL bytes and invalid UTF-8, which PostgreSQL refuses, with the replacement character.
func Readable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// Clip shortens s to limit bytes by cutting out its middle, and puts a short note in place of what it cut.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	// Both cuts are moved to the boundary of a character.
	head := limit / 2
	tail := len(s) - limit/2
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
	// s can be megabytes long. This much is enough, even with wide characters and some runs of white space.
	s = s[:min(len(s), limit*16)]
	line := []rune(strings.Join(strings.Fields(Readable(s)), " "))
	if len(line) <= limit {
		return string(line)
	}
	return string(line[:limit-1]) + "…"
}
