package cli

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPipedInputJoinsThePrompt(t *testing.T) {
	const png = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"
	for _, c := range []struct {
		name, words, input string
		// The input begins after delay, and ends after linger more.
		delay, linger        time.Duration
		want, refusal, notes string
	}{
		{name: "a log", words: "why?", input: "LOG\n", want: "why?\n\nLOG\n"},
		{name: "nothing", words: "why?", want: "why?"},
		{name: "the whole prompt", words: "-", input: "\uFEFFtask", delay: time.Hour, want: "task"},
		{name: "an idle pipe", words: "why?", input: "LOG", delay: time.Hour, want: "why?", notes: "Nothing came"},
		{name: "a pipe that is waited for", words: "why? -", input: "LOG", delay: time.Hour, want: "why?\n\nLOG"},
		{name: "a slow end", words: "why?", input: "LOG", linger: time.Hour, want: "why?\n\nLOG", notes: "until it ends"},
		{name: "UTF-16", words: "-", input: "\xff\xfeh\x00i\x00", want: "hi"},
		{name: "a stray byte", words: "-", input: "caf\xe9", want: "caf\uFFFD"},
		{name: "an image as the prompt", words: "-", input: png, refusal: "not UTF-8 text"},
		{name: "an image after words", words: "why?", input: png, refusal: "not UTF-8 text"},
		{name: "binary with no NUL", words: "-", input: "\xff\xd8\xff\xe0\x91\x92", refusal: "not UTF-8 text"},
		{name: "too much", words: "why?", input: strings.Repeat("a", maxStdinBytes+1), refusal: "over the limit"},
	} {
		synctest.Test(t, func(t *testing.T) {
			in, producer := io.Pipe()
			go func() {
				time.Sleep(c.delay)
				_, _ = io.WriteString(producer, c.input)
				time.Sleep(c.linger)
				_ = producer.Close()
			}()
			var notes strings.Builder
			a := &app{System: System{In: in}, stderr: newScreen(&notes, nil)}
			got, err := a.promptWithStdin(t.Context(), strings.Fields(c.words))
			if got != c.want {
				t.Errorf("%s: got %q, want %q", c.name, got, c.want)
			}
			if (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
				t.Errorf("%s: got the error %v, want %q", c.name, err, c.refusal)
			}
			if (notes.Len() == 0) != (c.notes == "") || !strings.Contains(notes.String(), c.notes) {
				t.Errorf("%s: said %q, want %q", c.name, &notes, c.notes)
			}
			time.Sleep(2 * time.Hour) // the producer ends
		})
	}
}
