package worktree

// DropSpares has the pool's ready trees deleted, in the background. A repo's next run starts its pool again, if the disk has room by then.
func (m *Manager) DropSpares() {
	m.pool.Lock()
	defer m.pool.Unlock()
	for len(m.pool.shelves) > 0 {
		m.pool.drop(m.pool.shelves[0])
	}
}

// Root is the path of a space's folder, which need not exist.
func (m *Manager) Root(spaceID string) string { return m.root(spaceID) }
