// Package worktree gives each space isolated checkouts of its repos, saves what agents do in them, and hands that work
// back as diffs and git bundles. It never writes to a source repo.
//
// # Terms
//
//   - A source is a repo that the user named: a local checkout or a URL.
//   - A mirror is Dispatch's own bare copy of a source. Trees and stores borrow their history from it.
//   - A tree is one repo's checkout in a space. It is a copy-on-write clone where the filesystem allows.
//   - The pool holds trees that were built ahead of need, so that a new space only has to rename one into place.
//   - A store is a bare repo that holds one space's saved work on one repo.
//   - A manifest is a JSON file that describes the repos of a space, as built or as a run left them.
//
// # The data folder
//
//	mirrors/KEY/                   one for each source
//	pool/KEY.N/                    the ready trees of one repo
//	spaces/ID/space.json           the manifest with which the space was built
//	spaces/ID/work/NAME/           a tree
//	spaces/ID/parked/              what an idle space keeps of its trees: see park.go
//	saved/spaces/ID/*.git          the space's stores
//	saved/spaces/ID/latest.json    the manifest of its latest save
//	saved/runs/ID.json             the manifest of a run's save
//	trash/                         scratch folders, and folders that are being deleted
//
// # Two rules
//
// Once an agent or a setup command has been able to write to a tree, git runs there only inside the sandbox, because the
// tree's configuration and hooks can run any program.
//
// A crash at any point must lose no saved work. So folders are built in the trash and renamed into place, and a save
// syncs its objects before it writes the manifest that names them.
//
// Start reading at Provision (provision.go) and Save (save.go). Sync (sync.go) moves a space to newer commits.
package worktree
