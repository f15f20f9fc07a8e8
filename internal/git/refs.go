package git

import (
	"context"
	"strings"
)

// Refs returns the id of every ref, by its full name.
func (g Git) Refs(ctx context.Context) (map[string]string, error) {
	out, err := g.Output(ctx, "for-each-ref", "--format=%(objectname) %(refname)")
	refs := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		if id, name, ok := strings.Cut(line, " "); ok {
			refs[name] = id
		}
	}
	return refs, err
}
