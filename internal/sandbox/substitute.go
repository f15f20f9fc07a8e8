package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// Substitute shows a process something else at one of its writable paths, so that the folder of the host at that path stays as it is.
// It needs a sandbox with mounts of its own: see CanSubstitute.
type Substitute struct {
	Path string
	// Folder is what is shown at Path. For an overlay it starts empty, and takes only the changes to what the host has at Path.
	Folder string
	// OverlayWork makes it an overlay. It is an empty folder on the filesystem of Folder, for the kernel's own use.
	OverlayWork string
}

// NewOverlay makes the folders of an overlay of path in the empty folder scratch.
func NewOverlay(path, scratch string) (Substitute, error) {
	overlay := Substitute{Path: path, Folder: filepath.Join(scratch, "changes"), OverlayWork: filepath.Join(scratch, "work")}
	return overlay, errors.Join(os.Mkdir(overlay.Folder, 0o777), os.Mkdir(overlay.OverlayWork, 0o700))
}

// CanSubstitute reports whether a Policy may have Substitutes.
func (s *Sandbox) CanSubstitute() bool { return s.Enabled() && namespaces }

// CanOverlay tries an overlay in the empty folder scratch. That takes bubblewrap 0.11, Linux 5.11, and a filesystem that is no overlay itself.
func (s *Sandbox) CanOverlay(ctx context.Context, scratch string) bool {
	if !s.CanSubstitute() {
		return false
	}
	path := filepath.Join(scratch, "original")
	overlay, err := NewOverlay(path, scratch)
	if err := errors.Join(err, os.MkdirAll(filepath.Join(path, "folder"), 0o700)); err != nil {
		return false
	}
	// Replacing a folder needs extended attributes, which some filesystems lack although they can be mounted.
	policy := Policy{Dir: path, Writable: []string{path}, Substitutes: []Substitute{overlay}}
	cmd, err := s.Command(ctx, policy, "/bin/sh", "-c", "rmdir folder && mkdir folder")
	return err == nil && cmd.Run() == nil
}
