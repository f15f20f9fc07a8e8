package termtext

import (
	"slices"
	"strings"
)

const (
	columnGap = 2
	// minColumnWidth is how narrow a column may be made for a table to fit.
	minColumnWidth = 14
)

// Table lays rows out in aligned columns. To fit a width it wraps the cells of the widest columns, so nothing is lost.
// The further lines of a cell stay in its column. A width of 0 sets no limit.
func Table(rows [][]string, width int) []string {
	widths := columnWidths(rows)
	if width > 0 && !narrow(widths, 0, minColumnWidth, width) {
		narrow(widths, 0, 2, width)
	}
	var lines []string
	for _, row := range rows {
		cells := make([][]string, len(row))
		height := 1
		for i, cell := range row {
			cells[i] = Fit(cell, widths[i])
			height = max(height, len(cells[i]))
		}
		for n := range height {
			parts := make([]string, len(row))
			for i, cell := range cells {
				if n < len(cell) {
					parts[i] = cell[n]
				}
			}
			lines = append(lines, joinCells(parts, widths))
		}
	}
	return lines
}

// List lays out a header and rows of as many cells, with one line for each. To fit a width it leaves out the columns that
// are empty, cuts the widest, and if that is not enough leaves out the last. The first keyColumns are cut only as a last
// resort, because people type what they hold.
func List(rows [][]string, width, keyColumns int) []string {
	rows = withoutEmptyColumns(rows)
	natural := columnWidths(rows)
	widths := slices.Clone(natural)
	// A key that takes half of the screen is cut after all.
	for i := range min(keyColumns, len(natural)) {
		natural[i] = min(natural[i], max(width/2, minColumnWidth))
	}
	for count := len(natural); count > 0; count-- {
		widths = slices.Clone(natural[:count])
		if narrow(widths, keyColumns, minColumnWidth, width) {
			break
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		parts := make([]string, len(widths))
		for i := range parts {
			parts[i] = Cut(strings.ReplaceAll(row[i], "\n", " "), widths[i])
		}
		lines[n] = joinCells(parts, widths)
	}
	return lines
}

func withoutEmptyColumns(rows [][]string) [][]string {
	kept := make([][]string, len(rows))
	for column := range rows[0] {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" }) {
			continue
		}
		for n, row := range rows {
			kept[n] = append(kept[n], row[column])
		}
	}
	return kept
}

func columnWidths(rows [][]string) []int {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			for line := range strings.SplitSeq(ExpandTabs(cell), "\n") {
				widths[i] = max(widths[i], Width(line))
			}
		}
	}
	return widths
}

// narrow takes room from the widest of the columns after the first fixed ones, down to floor, until all fit the limit.
// It reports whether they do.
func narrow(widths []int, fixed, floor, limit int) bool {
	total := columnGap * (len(widths) - 1)
	for i := range widths {
		widths[i] = min(widths[i], limit)
		total += widths[i]
	}
	flexible := widths[min(fixed, len(widths)):]
	for ; total > limit; total-- {
		if len(flexible) == 0 || slices.Max(flexible) <= floor {
			return false
		}
		flexible[slices.Index(flexible, slices.Max(flexible))]--
	}
	return true
}

func joinCells(cells []string, widths []int) string {
	var line strings.Builder
	for i, cell := range cells {
		line.WriteString(Pad(cell, widths[i]+columnGap))
	}
	return strings.TrimRight(line.String(), " ")
}
