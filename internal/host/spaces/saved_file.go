package spaces

import (
	"context"
	"io"

	"github.com/dispatch/dispatch/internal/core/run"
)

// CopySavedFile writes one file of a closed run's saved work. Only the host that ran it has the files that did not change.
func (m *Manager) CopySavedFile(ctx context.Context, r run.Run, path string, w io.Writer) error {
	if !r.Closed() {
		return run.Invalidf("run %s is still %s, and its files can be read once it has ended", run.ShortID(r.ID), r.Status)
	}
	archive, err := m.archiveOf(ctx, r)
	if err != nil {
		return err
	}
	if archive != nil {
		return run.Invalidf("the whole files of run %s are on the host %s: %s", run.ShortID(r.ID), r.Host, run.AskHost)
	}
	return m.trees.CopySavedFile(ctx, r.SavedAs, path, w)
}
