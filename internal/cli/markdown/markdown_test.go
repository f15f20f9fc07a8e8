package markdown

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/cli/termtext"
)

const sample = "# Result\n\nI fixed **the parser** in `__init__.py` and __main__.py, for Vec<T> &amp; see [the docs](https://x.org).\n\n" +
	"1. First, a step that is long enough to wrap\n   - nested\n2. Second\n\n```go\nfunc a() {\n\n\tb()\n}\n```\n\n" +
	"> quoted\n\n| File | Lines |\n|---|---|\n| a.go | 12 |\n"

func TestRender(t *testing.T) {
	want := `Result

I fixed the parser in ` + "`__init__.py`" + ` and
__main__.py, for Vec<T> & see the docs
(https://x.org).

1. First, a step that is long enough to
   wrap
   • nested
2. Second

  func a() {

      b()
  }

│ quoted

File  Lines
a.go  12`
	if diff := cmp.Diff(want, strings.Join(Render(sample, 40, false), "\n")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTextRendersTheSameAsItArrives(t *testing.T) {
	var blocks []string
	pending := ""
	for _, r := range sample {
		pending += string(r)
		if size := Settled(pending); size > 0 {
			blocks = append(blocks, strings.Join(Render(pending[:size], 40, true), "\n"))
			pending = pending[size:]
		}
	}
	blocks = append(blocks, strings.Join(Render(pending, 40, true), "\n"))
	if len(blocks) != 6 {
		t.Errorf("the text settled in %d parts, want one for each of its 6 blocks", len(blocks))
	}
	if diff := cmp.Diff(strings.Join(Render(sample, 40, true), "\n"), strings.Join(blocks, "\n\n")); diff != "" {
		t.Errorf("(-whole +in parts):\n%s", diff)
	}
}

func TestNoTextReachesTheTerminalAsACode(t *testing.T) {
	ownStyle := regexp.MustCompile(`\x1b\[(0|([12349]|36)(;([12349]|36))*)m`)
	pieces := rapid.SampledFrom([]string{
		"\x1b[2J", "\x1b]52;c;eA==\a", "\x1b[8m", "&#27;[2J", "&#x9b;", "&#13;", "\u009b", "\u202e", "\r", "\t", "\xff", "a", " ", "\n", "\n\n",
		"`", "```", "**", "__", "[", "](", ")", "]: ", "<", ">", "<div>", "<http://", "- ", "1. ", "# ", "|", "\n|-|\n", "    ",
	})
	rapid.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		if size := Settled(source); size > len(source) {
			t.Fatalf("%d bytes have settled", size)
		}
		for _, line := range Render(source, 30, true) {
			if strings.ContainsFunc(ownStyle.ReplaceAllString(line, ""), termtext.IsControl) {
				t.Fatalf("the line is %q", line)
			}
		}
	})
}
