package worktree

// DisableOverlays makes every StandIn a copy, as on a host with an older bubblewrap.
func (m *Manager) DisableOverlays() { m.canOverlay = func() bool { return false } }
