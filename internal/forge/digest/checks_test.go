package digest

import (
	"slices"
	"strings"
	"testing"
)

func TestExcerptKeepsTheErrorAndTheEnd(t *testing.T) {
	t.Parallel()
	log := "2027-01-01T10:00:00.1234567Z 0 errors so far\n" + strings.Repeat("10%\r100% downloaded\r\n", 5000) +
		"2027-01-01T10:00:01.0000000Z \x1b[31mTypeError: x is undefined\x1b[0m\n    at main.js:7\n" + strings.Repeat("cleaning up\n", 200) + "exit status 1\n"
	excerpt := Excerpt(log)
	for _, want := range []string{"[… 4998 lines …]\n100% downloaded", "\nTypeError: x is undefined\n    at main.js:7", "exit status 1"} {
		if !strings.Contains(excerpt, want) {
			t.Errorf("%q is missing from:\n%s", want, excerpt)
		}
	}
	if strings.Contains(excerpt, "so far") || strings.Count(excerpt, "\n") > 50 {
		t.Errorf("too much is kept:\n%s", excerpt)
	}
}

func TestFilesIn(t *testing.T) {
	t.Parallel()
	got := filesIn("![a](/uploads/a.png \"title\") [no](/b.png) <IMG width=1 src=\"https://forge/c\">", []string{"d"})
	if want := []string{"/uploads/a.png", "https://forge/c", "d"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
