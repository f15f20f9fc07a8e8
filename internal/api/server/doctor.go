package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// checks is told, in the parameter keys, which providers the caller has keys for.
func (s *server) checks(r *http.Request) ([]api.Check, error) {
	ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
	defer cancel()
	gitVersion, gitErr := exec.CommandContext(ctx, "git", "--version").Output()
	sandbox, backend := "", ""
	if s.Host.SandboxErr == nil {
		sandbox, backend = s.Host.Sandbox.Name(), s.Trees.Backend()
		if !s.Host.Sandbox.Enabled() {
			sandbox += ": agents can do all that the server's user can"
		}
		if backend == worktree.BackendCopy {
			backend += " (a data folder on XFS or btrfs gets copy-on-write)"
		}
	}
	github, githubErr := s.Forge.Describe(ctx)
	return []api.Check{
		check("git", strings.TrimSpace(string(gitVersion)), gitErr, "install git, and put it on the server's PATH"),
		check("sandbox", sandbox, s.Host.SandboxErr, "then `dispatch down`, so that the next server probes again"),
		check("worktrees", backend, s.Host.SandboxErr, "they need the sandbox"),
		check("disk", string(s.Home), s.Host.CheckDisk(), ""),
		s.savedWorkCheck(r.Context()),
		s.limitsCheck(),
		check("database", s.DB.Name(), s.DB.Ping(ctx), "start it, or correct DISPATCH_DATABASE_URL"),
		check("Temporal", s.Temporal, s.Engine.Health(ctx), "see the log in "+s.Home.Path("temporal")+", or check DISPATCH_TEMPORAL_ADDRESS"),
		check("GitHub", github, githubErr, "store it again with `dispatch credentials set`"),
		s.keyCheck(r),
	}, nil
}

// limitsCheck says what a run may use, and fails while new runs must wait.
func (s *server) limitsCheck() api.Check {
	limits, enforcer := s.Host.Limits, "the shim"
	if s.Host.Cgroup != "" {
		enforcer = "the shim and the cgroup " + s.Host.Cgroup
	}
	var waiting error
	if shortage := s.Host.Shortage(); shortage != "" {
		waiting = errors.New("new runs wait, since the host is short of " + shortage)
	}
	detail := fmt.Sprintf("a run gets %s of memory and %d processes, and all together %s and %d; enforced by %s",
		limits.Run.Memory, limits.Run.Processes, limits.TotalMemory, limits.TotalProcesses, enforcer)
	return check("limits", detail, waiting, "they go on by themselves once there is enough")
}

// keyCheck names, for each provider, the source that wins and those that it beats.
func (s *server) keyCheck(r *http.Request) api.Check {
	p, err := s.locate(r.Context(), scope(r))
	var callers credential.Set
	for provider := range strings.FieldsSeq(r.FormValue("keys")) {
		callers = append(callers, credential.Credential{Provider: run.Provider(provider)})
	}
	sources, failure := s.Runs.Keys.Sources(r.Context(), s.DB.Reader, keyring.Ask{Keys: callers})
	var found []string
	for _, provider := range []run.Provider{run.Anthropic, run.OpenAI, run.Gemini} {
		var names []string
		offers := func(c credential.Credential) bool { return c.Provider == provider }
		for _, adapter := range slices.Sorted(maps.Keys(p.workspace.Adapters)) {
			if slices.ContainsFunc(s.Runs.Keys.Override(p.workspace.Adapters[adapter]), offers) {
				names = append(names, "the "+string(adapter)+" "+credential.FromOverride+" (for its runs)")
			}
		}
		for _, source := range sources {
			if i := slices.IndexFunc(source.Set, offers); i >= 0 {
				names = append(names, strings.TrimSpace("the "+source.Name+" "+source.Set[i].Name))
			}
		}
		if len(names) > 0 {
			found = append(found, string(provider)+" from "+strings.Join(names, ", else "))
		}
	}
	if err = cmp.Or(err, failure); err == nil && len(found) == 0 {
		err = errors.New("none: set ANTHROPIC_API_KEY or OPENAI_API_KEY, or store one with `dispatch credentials set`")
	}
	return check("keys", strings.Join(found, "; "), err, "")
}

func check(name, found string, err error, remedy string) api.Check {
	if err != nil {
		return api.Check{Name: name, Detail: strings.TrimSuffix(err.Error()+"; "+remedy, "; ")}
	}
	return api.Check{Name: name, OK: true, Detail: found}
}
