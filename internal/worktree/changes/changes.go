// Package changes learns from the kernel which paths of a folder have changed, so that a checkpoint need not look at every file.
package changes

// Batch is what has changed since the last one. Its paths are from the watched top, with slashes.
type Batch struct {
	// Files may have been written, made, deleted or renamed.
	Files []string
	// Folders are new, and not watched yet.
	Folders []string
	// Lost is set if more has changed than these name: events were dropped, or a folder was moved.
	Lost bool
}
