package sandbox

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// inherited names the server's variables that pass as they are, along with LC_*.
var inherited = []string{
	"LANG", "LANGUAGE", "TZ", "TERM", "COLORTERM", "USER", "LOGNAME",
	"GOTOOLCHAIN", "RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION",
}

func hostEnv() []string {
	// A read-only module cache in the agent's home could not be deleted with its space.
	env := []string{"PATH=" + strings.Join(searchPath(), string(filepath.ListSeparator)), "USER=" + userName, "LANG=C.UTF-8", "GOFLAGS=-modcacherw"}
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

// searchPath leaves out relative entries, which would run programs from the agent's worktree.
func searchPath() []string {
	var folders []string
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if folder = filepath.Clean(folder); filepath.IsAbs(folder) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	if len(folders) == 0 {
		return []string{"/usr/local/bin", "/usr/bin", "/bin"}
	}
	return folders
}

func (s *Sandbox) environment(p Policy) []string {
	temp := cmp.Or(p.Temp, os.TempDir())
	if s.Enabled() && namespaces {
		temp = "/tmp" // The host's path can be too long for a socket in it.
	}
	pairs := map[string]string{}
	for _, pair := range slices.Concat(s.env, []string{"HOME=" + s.HomeInside(p), "TMPDIR=" + temp}, systemEnv(s.HomeInside(p), temp), p.Env) {
		key, _, _ := strings.Cut(pair, "=")
		pairs[key] = pair
	}
	return slices.Sorted(maps.Values(pairs))
}
