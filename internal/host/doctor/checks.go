package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/worktree"
)

// maxNamedSpaces is how many spaces with damaged work a check names.
const maxNamedSpaces = 10

// Check is one finding.
type Check struct {
	Name string
	OK   bool
	// Detail says what was found and, if that is not OK, what to do.
	Detail string
}

// newCheck reports what was found or, if there is an error, that and its remedy.
func newCheck(name, found string, err error, remedy string) Check {
	switch {
	case err == nil:
		return Check{Name: name, OK: true, Detail: found}
	case remedy == "":
		return Check{Name: name, Detail: err.Error()}
	}
	return Check{Name: name, Detail: err.Error() + "; " + remedy}
}

// Checks runs all checks. The last one says which API keys a run in the named workspace would use, given that the caller's
// own environment has keys for callerProviders.
func (d *Doctor) Checks(ctx context.Context, workspace string, callerProviders []string) []Check {
	probe, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	gitVersion, gitErr := exec.CommandContext(probe, "git", "--version").Output()
	github, githubErr := d.Forge.Describe(probe)
	checks := []Check{
		newCheck("git", strings.TrimSpace(string(gitVersion)), gitErr, "install git, and put it on the server's PATH"),
		newCheck("sandbox", d.describeSandbox(), d.Host.SandboxErr, "then `dispatch down`, so that the next server probes again"),
		newCheck("worktrees", d.describeWorktrees(), d.Host.SandboxErr, "they need the sandbox"),
		newCheck("disk", string(d.Host.Dir), d.Host.CheckDisk(), ""),
		d.checkSavedWork(ctx),
		d.checkLimits(),
		newCheck("database", d.DB.Name(), d.DB.Ping(probe), "start it, or correct DISPATCH_DATABASE_URL"),
		newCheck("Temporal", d.Temporal, d.Engine.Health(probe), "see the log in "+d.Host.Dir.Path("temporal")+", or check DISPATCH_TEMPORAL_ADDRESS"),
		newCheck("forges", github, githubErr, "store it again with `dispatch credentials set`"),
	}
	if d.Traces != nil {
		traces, err := d.Traces()
		checks = append(checks, newCheck("traces", traces, err, ""))
	}
	checks = append(checks, d.checkAppArmor()...)
	return append(checks, d.checkKeys(ctx, workspace, callerProviders))
}

func (d *Doctor) describeSandbox() string {
	if d.Host.SandboxErr != nil {
		return ""
	}
	if !d.Host.Sandbox.Enabled() {
		return d.Host.Sandbox.Name() + ": agents can do all that the server's user can"
	}
	return d.Host.Sandbox.Name()
}

func (d *Doctor) describeWorktrees() string {
	if d.Host.SandboxErr != nil {
		return ""
	}
	backend := d.Trees.Backend()
	if backend == worktree.BackendCopy {
		return backend + " (a data folder on XFS or btrfs gets copy-on-write)"
	}
	return backend
}

// checkSavedWork verifies as much of this host's saved work as it can within the timeout, and repairs what can be repaired.
func (d *Doctor) checkSavedWork(ctx context.Context) Check {
	const name, remedy = "saved work", "restore a backup; a space that still has its folder has the files there"
	auditing, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	audit, err := d.Trees.AuditSaved(auditing)
	if err != nil {
		return newCheck(name, "", err, remedy)
	}
	if len(audit.Damaged) > 0 {
		var names []string
		for _, id := range audit.Damaged[:min(len(audit.Damaged), maxNamedSpaces)] {
			names = append(names, d.spaceName(ctx, id))
		}
		return newCheck(name, "", fmt.Errorf("damaged in %d of the spaces, such as %s", len(audit.Damaged), strings.Join(names, ", ")), remedy)
	}
	found := fmt.Sprintf("no damage in %d checked", audit.Checked)
	if len(audit.Repaired) > 0 {
		found += fmt.Sprintf(", after repairs in %d of the spaces", len(audit.Repaired))
	}
	if audit.Unchecked > 0 {
		found += fmt.Sprintf("; run this again to check the other %d", audit.Unchecked)
	}
	return newCheck(name, found, nil, "")
}

// spaceName returns a space's name, or its id if the space cannot be read.
func (d *Doctor) spaceName(ctx context.Context, id string) string {
	space, err := d.DB.Space(ctx, id)
	if err != nil {
		return id
	}
	return space.Name
}

// checkLimits says what a run may use. It fails while the host is so short of a resource that new runs must wait.
func (d *Doctor) checkLimits() Check {
	enforcer := "the shim"
	if d.Host.Cgroup != "" {
		enforcer = "the shim and the cgroup " + d.Host.Cgroup
	}
	var waiting error
	if shortage := d.Host.Shortage(); shortage != "" {
		waiting = errors.New("new runs wait, since the host is short of " + shortage)
	}
	limits := d.Host.Limits
	found := fmt.Sprintf("a run gets %s of memory and %d processes, and all together %s and %d; enforced by %s",
		limits.Run.Memory, limits.Run.Processes, limits.TotalMemory, limits.TotalProcesses, enforcer)
	return newCheck("limits", found, waiting, "they go on by themselves once there is enough")
}

// checkKeys lists, for each model provider, the places that have a key for it. It fails if there is no key at all.
func (d *Doctor) checkKeys(ctx context.Context, workspaceName string, callerProviders []string) Check {
	workspace, err := runs.FindWorkspace(ctx, d.DB.Reader, workspaceName)
	if err != nil {
		return newCheck("keys", "", err, "")
	}
	var callerKeys credential.Set
	for _, provider := range callerProviders {
		callerKeys = append(callerKeys, credential.Credential{Provider: run.Provider(provider)})
	}
	sources, err := d.Keys.Sources(ctx, d.DB.Reader, keyring.Ask{Keys: callerKeys})
	if err != nil {
		return newCheck("keys", "", err, "")
	}
	var found []string
	for _, provider := range run.Providers {
		if names := d.keySources(provider, workspace, sources); len(names) > 0 {
			found = append(found, string(provider)+" from "+strings.Join(names, ", else "))
		}
	}
	if len(found) == 0 {
		err = errors.New("none: set ANTHROPIC_API_KEY or OPENAI_API_KEY, or store one with `dispatch credentials set`")
	}
	return newCheck("keys", strings.Join(found, "; "), err, "")
}

// keySources names the places that have a key for a provider, in order of precedence.
func (d *Doctor) keySources(provider run.Provider, workspace team.Workspace, sources []keyring.Source) []string {
	isForProvider := func(c credential.Credential) bool { return c.Provider == provider }
	var names []string
	for _, adapter := range slices.Sorted(maps.Keys(workspace.Adapters)) {
		if slices.ContainsFunc(d.Keys.Override(workspace.Adapters[adapter]), isForProvider) {
			names = append(names, "the "+string(adapter)+" "+credential.FromOverride+" (for its runs)")
		}
	}
	for _, source := range sources {
		if i := slices.IndexFunc(source.Set, isForProvider); i >= 0 {
			names = append(names, strings.TrimSpace("the "+source.Name+" "+source.Set[i].Name))
		}
	}
	return names
}
