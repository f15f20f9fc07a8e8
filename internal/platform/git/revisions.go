package git

import "strings"

// Revisions returns the standard input that makes rev-list or pack-objects select what is reachable from tips but not from known.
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
