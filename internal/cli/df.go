package cli

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
)

func (a *app) dfCommand() *cobra.Command {
	return queryCommand(a, "df", "Show what uses the server's disk", a.collectionRoute("disk"), a.printDiskUsage)
}

func (a *app) printDiskUsage(usage api.Disk) {
	const spacesShown = 5
	var total int64
	var rows [][]string
	for i, part := range usage.Parts {
		total += part.Bytes
		rows = append(rows, diskRow(part.Name, part.Bytes))
		// The first part is all spaces together. The largest of them are listed below it.
		if i == 0 {
			for _, space := range usage.Spaces[:min(len(usage.Spaces), spacesShown)] {
				rows = append(rows, diskRow("  "+space.Name, space.Bytes))
			}
		}
	}
	a.stdout.table(append(rows, diskRow("in all", total)))
	a.hintf("`%s space rm SPACE` frees a space; its saved work stays.", a.program)
}

func diskRow(name string, size int64) []string {
	return []string{name, fmt.Sprintf("%9s", humanize.IBytes(uint64(size)))}
}
