package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
)

// savedWorkCheck reads the saved work on this host, and has it repaired where that can be done.
func (s *server) savedWorkCheck(ctx context.Context) api.Check {
	const maxNamed = 10
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	audit, err := s.Trees.AuditSaved(ctx)
	if err == nil && len(audit.Damaged) > 0 {
		var names []string
		for _, id := range audit.Damaged[:min(len(audit.Damaged), maxNamed)] {
			if space, err := s.DB.Space(context.WithoutCancel(ctx), id); err == nil {
				id = space.Name
			}
			names = append(names, id)
		}
		err = fmt.Errorf("damaged in %d of the spaces, such as %s", len(audit.Damaged), strings.Join(names, ", "))
	}
	found := fmt.Sprintf("%d stores are whole", audit.Checked)
	if len(audit.Repaired) > 0 {
		found += fmt.Sprintf(", after repairs in %d of the spaces", len(audit.Repaired))
	}
	if audit.Unchecked > 0 {
		found += fmt.Sprintf("; run this again to check the other %d", audit.Unchecked)
	}
	return check("saved work", found, err, "restore a backup; a space that still has its folder has the files there")
}
