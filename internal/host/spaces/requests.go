package spaces

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// The methods in this file carry out a user's requests about a space. The caller has already checked that the user may make them.

// SaveAndRefresh rebuilds a space's worktrees from their sources, and returns the report that is added to its conversation.
// It refuses if the old worktrees hold work that cannot be saved, unless force is set.
func (m *Manager) SaveAndRefresh(ctx context.Context, space run.Space, user team.Member, force bool) (report string, err error) {
	if err := m.requireLocal(space); err != nil {
		return "", err
	}
	if space.Host == "" {
		return "", nil // It has no worktrees yet, and its first run builds fresh ones.
	}
	// The save is tried with force too, so that only what cannot be saved is lost.
	if err := m.ensureSaved(ctx, space); err != nil && !force {
		return "", err
	}
	err = m.runs.Hold(ctx, space.ID, user.Name, func() (string, error) {
		report, err = m.Refresh(ctx, space, user.ID)
		return report, err
	})
	return report, err
}

// SaveAndDelete deletes a space, and returns its record as it is afterwards. It refuses if the worktrees hold work that cannot
// be saved, unless force is set. With purge it saves nothing, and deletes the work that was saved before too.
func (m *Manager) SaveAndDelete(ctx context.Context, space run.Space, force, purge bool) (run.Space, error) {
	m.ReleaseReserve()
	check := m.ensureSaved
	if purge {
		check = m.ensureNothingLeftOut
	}
	if !force {
		if err := check(ctx, space); err != nil {
			return run.Space{}, err
		}
	}
	if err := m.Delete(ctx, space.ID, purge); err != nil {
		return run.Space{}, err
	}
	return m.db.Space(ctx, space.ID)
}

// ensureNothingLeftOut returns a refusal if a space's last save left files out. Someone who has fetched the work does not have those.
func (m *Manager) ensureNothingLeftOut(ctx context.Context, space run.Space) error {
	if space.Deleted {
		return nil
	}
	last, _, err := m.db.LastProvisioned(ctx, space.ID)
	if err != nil {
		return fmt.Errorf("find the last run of the space %s: %w", space.Name, err)
	}
	if leftOut := run.LeftOutError(last.Latest().Repos); leftOut != nil {
		return run.Invalidf("the space %s holds files that a fetch does not bring (%s): copy them out with `dispatch fetch %s --file PATH`, and add --force",
			space.Name, run.Headline(leftOut.Error(), 500), run.ShortID(last.ID))
	}
	return nil
}

// ReleaseReserve frees the disk space that was held back for an emergency, if the disk is full. It comes before requests that
// are a way out of a full disk, such as stopping a run or deleting a space, since those need room to write to the database.
func (m *Manager) ReleaseReserve() {
	if err := m.reserve.ReleaseForCommand(); err != nil {
		slog.Warn("the disk's reserve could not be released", "error", err)
	}
}

// ensureSaved returns a refusal if a space's worktrees hold anything that is missing from its saved work. Before that, it
// repeats the last run's save if that failed, and saves what has changed in the worktrees since.
func (m *Manager) ensureSaved(ctx context.Context, space run.Space) error {
	last, _, err := m.db.LastProvisioned(ctx, space.ID)
	if err != nil {
		return fmt.Errorf("find the last run of the space %s: %w", space.Name, err)
	}
	if !last.Closed() {
		return nil // Either no run has worked here, or one still does, and the space is then refused as busy.
	}
	if last.SaveError != "" && last.Host == m.host.Name {
		if err := m.Save(ctx, last); err != nil {
			return err
		}
		last, err = m.db.Run(ctx, last.ID)
		if err != nil {
			return fmt.Errorf("read the last run of the space %s again: %w", space.Name, err)
		}
	}

	var unsaved error
	_, hasFolderHere := m.trees.Lookup(space.ID)
	switch {
	case last.SaveError != "":
		unsaved = errors.New(last.SaveError)
	case hasFolderHere:
		unsaved = m.CheckpointAll(ctx, space.ID)
	case space.Host != m.host.Name:
		unsaved = run.LeftOutError(last.Latest().Repos)
	}
	if unsaved != nil {
		return run.Invalidf("the space %s holds work that cannot be saved (%s): mend or remove that, or give it up with --force; "+
			"`dispatch fetch %s --file PATH` prints such a file", space.Name, run.Headline(unsaved.Error(), 500), run.ShortID(last.ID))
	}
	return nil
}

// TakeOver holds a space's agent still, so that a user can work in its worktrees. Runs in the space wait until HandBack.
func (m *Manager) TakeOver(ctx context.Context, space run.Space, user team.Member) (run.Space, error) {
	if err := m.requireLocal(space); err != nil {
		return run.Space{}, err
	}
	// A person's edits are recorded on the space's last run, so there must have been one on this host.
	last, _, err := m.db.LastProvisioned(ctx, space.ID)
	if err != nil {
		return run.Space{}, fmt.Errorf("find the last run of the space %s: %w", space.Name, err)
	}
	if last.Host != m.host.Name || space.Moved {
		return run.Space{}, run.Invalidf("the space %s has no worktree yet: take it over once a run has started there", space.Name)
	}

	space, err = m.runs.TakeOver(ctx, space.ID, user.Name)
	if err != nil {
		return run.Space{}, err
	}
	err = m.MarkTakeOver(ctx, space, user.ID)
	_, refused := errors.AsType[*run.InvalidError](err)
	if refused && !space.TakeOver.Still {
		// No shell can be opened in this space, so its runs must not be left waiting for a hand-back.
		return space, errors.Join(err, m.runs.HandBack(ctx, space.ID, *space.TakeOver, ""))
	}
	return space, err
}

// TakeOverShell is Shell for a space that has been taken over. It refuses while the space's agent may still be working.
func (m *Manager) TakeOverShell(ctx context.Context, space run.Space, userID string, person run.GitIdentity, terminal string) (cmd *exec.Cmd, release func(), err error) {
	if err := m.requireLocal(space); err != nil {
		return nil, nil, err
	}
	if !space.TakeOver.Still {
		return nil, nil, run.Invalidf("an agent may still be at work in the space %s: `dispatch takeover` waits for it", space.Name)
	}
	return m.Shell(ctx, space, userID, person, terminal)
}

// HandBack ends a take-over. It returns what the agent is told: the files that the user changed, followed by their note.
func (m *Manager) HandBack(ctx context.Context, space run.Space, note string) (string, error) {
	if space.TakeOver.ForSync && m.requireLocal(space) == nil {
		return "", m.awaitSync(ctx, space.ID)
	}
	changes, err := m.saveTakeOver(ctx, space)
	if err != nil {
		return "", err
	}
	report := strings.TrimSpace(changes + "\n" + note)
	return report, m.runs.HandBack(ctx, space.ID, *space.TakeOver, report)
}

// saveTakeOver saves and describes what a user changed during a take-over. Only the space's own host can do that. But if that
// host is lost, any other may end the take-over without the changes, because the space would otherwise be blocked for ever.
func (m *Manager) saveTakeOver(ctx context.Context, space run.Space) (string, error) {
	errElsewhere := m.requireLocal(space)
	if errElsewhere == nil {
		return m.TakeOverReport(ctx, space), nil
	}
	hosts, err := m.db.Hosts(ctx)
	if err != nil {
		return "", fmt.Errorf("list the hosts: %w", err)
	}
	for _, host := range hosts {
		if host.Name == space.Host && !host.Lost {
			return "", errElsewhere
		}
	}
	return "I took over the worktree, but its host " + space.Host + " was lost, so what I changed may be missing.", nil
}

// requireLocal refuses a space whose files are on another host.
func (m *Manager) requireLocal(space run.Space) error {
	if space.Host == "" || space.Host == m.host.Name {
		return nil
	}
	return run.Invalidf("the space %s is on the host %s: %s. If that host is lost, a run in the space moves it", space.Name, space.Host, run.AskHost)
}
