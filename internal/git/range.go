package git

import "strings"

// Range is the input for `rev-list --stdin` that selects what tips reach and known do not. Empty ids are skipped.
func Range(tips, known []string) string {
	var revs strings.Builder
	for _, id := range tips {
		if id != "" {
			revs.WriteString(id + "\n")
		}
	}
	for _, id := range known {
		if id != "" {
			revs.WriteString("^" + id + "\n")
		}
	}
	return revs.String()
}
