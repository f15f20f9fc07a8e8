package dotenv

import (
	"maps"
	"strings"
	"testing"
)

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const file = "# a comment\nA=1\n\nexport B = two words # why\nC='$kept #too'\nD=\"line\\nbreak\"\nE=\"first\nsecond\"\nF=\nG=a#b\n"
	want := map[string]string{"A": "1", "B": "two words", "C": "$kept #too", "D": "line\nbreak", "E": "first\nsecond", "F": "", "G": "a#b"}
	for _, saved := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), strings.ReplaceAll(file, "A=1", "A=1  ")} {
		if got, err := Parse(".env", []byte(saved)); err != nil || !maps.Equal(got, want) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAnErrorNamesTheLineAndNotTheValue(t *testing.T) {
	for _, file := range []string{"A=1\nmarker", "A=1\nB='marker"} {
		if _, err := Parse(".env", []byte(file)); err == nil || !strings.Contains(err.Error(), ".env:2") || strings.Contains(err.Error(), "marker") {
			t.Errorf("%q gave %v", file, err)
		}
	}
}
