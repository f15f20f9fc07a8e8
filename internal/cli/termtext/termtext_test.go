package termtext

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestWrapKeepsFlagsAndAddressesWhole(t *testing.T) {
	got := Wrap("give it --budget or --silence, see https://example.com/a-long-address\n  indented `retry -n 1`.", 18)
	want := []string{"give it --budget", "or --silence, see", "https://example.com/a-long-address", "  indented", "`retry -n 1`."}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestListCutsTheWidestColumnsAndKeepsTheKeys(t *testing.T) {
	rows := [][]string{
		{"RUN", "OUTCOME", "NOTES", "TASK"},
		{"51df147f", "sandboxInfrastructure", "", "make the importer stream its input"},
		{"0a1b2c3d", "delivered", "", "日本語のタスクを書き直してください"},
	}
	want := []string{
		"RUN       OUTCOME                TASK",
		"51df147f  sandboxInfrastructure  make the importe…",
		"0a1b2c3d  delivered              日本語のタスクを…",
	}
	if diff := cmp.Diff(want, List(rows, 50, 2)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTablesFitAnyWidth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		columns := rapid.IntRange(1, 6).Draw(t, "columns")
		cell := rapid.StringMatching(`[a-z 語\n-]{0,90}`)
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, columns, columns), 2, 4).Draw(t, "rows")
		width := rapid.IntRange(30, 120).Draw(t, "width")
		table := Table(rows, width)
		for _, line := range append(List(rows, width, 2), table...) {
			if Width(line) > width {
				t.Fatalf("%q is wider than %d", line, width)
			}
		}
		var cells []string
		for _, row := range rows {
			cells = append(cells, row...)
		}
		letters := func(lines []string) int { return len(strings.Join(strings.Fields(strings.Join(lines, " ")), "")) }
		if letters(table) != letters(cells) {
			t.Fatalf("the table lost text: %q", table)
		}
	})
}
