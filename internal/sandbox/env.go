package sandbox

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// inherited names the server's environment variables that a sandbox gets unchanged. So do all LC_* variables.
var inherited = []string{
	"LANG", "LANGUAGE", "TZ", "TERM", "COLORTERM", "USER", "LOGNAME",
	"GOTOOLCHAIN", "RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION",
}

// hostEnv returns the environment that every sandbox starts from.
func hostEnv() []string {
	env := []string{
		"PATH=" + SearchPath(),
		"USER=" + userName,
		"LANG=C.UTF-8",
		// Go makes its module cache read-only by default, and the agent's home could then not be deleted with its space.
		"GOFLAGS=-modcacherw",
	}
	for _, pair := range os.Environ() {
		key, _, _ := strings.Cut(pair, "=")
		if slices.Contains(inherited, key) || strings.HasPrefix(key, "LC_") {
			env = append(env, pair)
		}
	}
	for key, root := range toolchainRoots() {
		env = append(env, key+"="+root)
	}
	return env
}

// searchPath returns the server's PATH without relative entries, which would run programs from the agent's worktree.
func searchPath() []string {
	var folders []string
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		folder = filepath.Clean(folder)
		if filepath.IsAbs(folder) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	if len(folders) == 0 {
		return []string{"/usr/local/bin", "/usr/bin", "/bin"}
	}
	return folders
}

// environment returns the whole environment for a policy, sorted. If a variable is set twice, the policy's value wins.
func (s *Sandbox) environment(p Policy) []string {
	temp := cmp.Or(p.Temp, os.TempDir())
	if s.Enabled() && namespaces {
		temp = "/tmp" // The host's path can be too long for a Unix socket to be created in it.
	}
	return mergeEnv(s.env, []string{"HOME=" + s.HomeInside(p), "TMPDIR=" + temp}, systemEnv(s.HomeInside(p), temp), p.Env)
}

// mergeEnv joins lists of KEY=VALUE pairs into one that is sorted. If a variable is set twice, the later value wins.
func mergeEnv(lists ...[]string) []string {
	pairs := map[string]string{}
	for _, pair := range slices.Concat(lists...) {
		key, _, _ := strings.Cut(pair, "=")
		pairs[key] = pair
	}
	return slices.Sorted(maps.Values(pairs))
}

// Without returns the KEY=VALUE pairs whose keys are not set in others.
func Without(pairs, others []string) []string {
	return slices.DeleteFunc(slices.Clone(pairs), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		return slices.ContainsFunc(others, func(other string) bool { return strings.HasPrefix(other, key+"=") })
	})
}
