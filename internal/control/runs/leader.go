package runs

import (
	"context"
	"fmt"
	"time"
)

// Leads reports whether this host is the first, by name, of those that are up. That one does the chores that one host does for all.
// Two hosts may both think so for a moment. So those chores must be safe to repeat.
func (s *Service) Leads(ctx context.Context) (bool, error) {
	hosts, err := s.DB.Hosts(ctx)
	if err != nil {
		return false, fmt.Errorf("list the hosts: %w", err)
	}
	for _, host := range hosts {
		if host.Name == s.Host {
			break
		}
		if host.Up(time.Now()) {
			return false, nil
		}
	}
	return true, nil
}
