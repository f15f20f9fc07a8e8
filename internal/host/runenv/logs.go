package runenv

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/sandbox"
)

// maxLogBytes is how much of the end of a service's log is shown, and is kept after its run.
const maxLogBytes = 1 << 20

// ServiceDir returns the folder of a live run's services. It is in the space, so that their files count towards the run's disk limit.
func ServiceDir(spaceRoot, runID string) string { return filepath.Join(spaceRoot, "services", runID) }

// keptLogs returns the folder that has the logs of a run that has ended. It goes with the run's journal.
func (s *Service) keptLogs(runID string) string {
	return filepath.Join(s.Host.RunsDir(), runID, "services")
}

// CopyLog writes the end of the log of one of a run's services.
func (s *Service) CopyLog(r run.Run, name string, w io.Writer) error {
	if !slices.ContainsFunc(r.Services, func(service run.Service) bool { return service.Name == name }) {
		return run.Invalidf("run %s has no service %q: `dispatch services %[1]s` lists them", run.ShortID(r.ID), name)
	}
	if r.Host != s.Host.Name {
		return run.Invalidf("the logs of run %s are on the host %s: %s", run.ShortID(r.ID), r.Host, run.AskHost)
	}
	err := copyTail(w, sandbox.ServiceLogs(ServiceDir(s.Trees.Root(r.SpaceID), r.ID)), name)
	if errors.Is(err, fs.ErrNotExist) {
		err = copyTail(w, s.keptLogs(r.ID), name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It has printed nothing, or its log has expired with the run's journal.
	}
	return err
}

// copyTail copies the end of a log. A sandbox could write to dir, so this follows no link out of it and waits on no pipe.
func copyTail(w io.Writer, dir, name string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	const maxFileBytes = 16 << 20
	tail := proc.Tail{Limit: maxLogBytes}
	if _, err := disk.CopyPlain(&tail, root.OpenFile, name+".log", maxFileBytes); err != nil {
		return err
	}
	_, err = io.WriteString(w, tail.String())
	return err
}

// EndServices keeps the logs of a run whose sandbox is gone, and deletes the services' other files.
func (s *Service) EndServices(r run.Run) error {
	if len(r.Services) == 0 {
		return nil
	}
	dir := ServiceDir(s.Trees.Root(r.SpaceID), r.ID)
	var failures []error
	for _, service := range r.Services {
		var log bytes.Buffer
		if copyTail(&log, sandbox.ServiceLogs(dir), service.Name) == nil {
			kept := s.keptLogs(r.ID)
			failures = append(failures, os.MkdirAll(kept, 0o700), os.WriteFile(filepath.Join(kept, service.Name+".log"), log.Bytes(), 0o600))
		}
	}
	return errors.Join(append(failures, s.Trees.Discard(dir))...)
}
