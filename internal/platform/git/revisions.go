package git

import "strings"

// Revisions is the input on which rev-list and pack-objects select all that tips reach and known does not.
// Empty ids are skipped.
func Revisions(tips, known []string) string {
	var lines strings.Builder
	for _, id := range tips {
		if id != "" {
			lines.WriteString(id + "\n")
		}
	}
	for _, id := range known {
		if id != "" {
			lines.WriteString("^" + id + "\n")
		}
	}
	return lines.String()
}
