package runner

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
)

// runFolder is where a run keeps its own files, apart from its space.
// The sandbox sees only the config and gateway folders in it, and can write to neither.
type runFolder string

func (rn *Runner) folderOf(runID string) runFolder {
	return runFolder(filepath.Join(rn.host.RunsDir(), runID))
}

// shim is the folder of the run's shim, which holds the journal.
func (f runFolder) shim() string { return filepath.Join(string(f), local.ShimFolder) }

// config holds the configuration files of the agent and of its git.
func (f runFolder) config() string { return filepath.Join(string(f), "config") }

// gateway holds nothing but the sockets of the gateway and of forwarded ports, so that it can be mounted into the sandbox.
func (f runFolder) gateway() string { return filepath.Join(string(f), "gateway") }

func (f runFolder) door() string { return shim.DoorPath(f.shim()) }

func (f runFolder) socket() string { return filepath.Join(f.gateway(), "socket") }

// git holds the repos through which the gateway passes fetches and pushes.
func (f runFolder) git() string { return filepath.Join(string(f), "git") }

// brief is the file that records how the agent was started. It exists from just before the launch until the run is closed.
func (f runFolder) brief() string { return filepath.Join(string(f), "brief.json") }

// clear deletes all but the journal and the services' logs, which stay until the janitor deletes them.
func (f runFolder) clear() error {
	return errors.Join(os.RemoveAll(f.config()), os.RemoveAll(f.git()), os.RemoveAll(f.gateway()), os.RemoveAll(f.brief()))
}

// runsWithBrief returns the ids of the runs that were launched on this host, and have not been closed by it.
func (rn *Runner) runsWithBrief() []string {
	briefs, _ := filepath.Glob(rn.folderOf("*").brief())
	var runIDs []string
	for _, path := range briefs {
		runIDs = append(runIDs, filepath.Base(filepath.Dir(path)))
	}
	return runIDs
}
