package gitgate

import (
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

// Client holds the addresses and paths that the agent's git needs, as they appear inside the sandbox.
type Client struct {
	// GatewayURL is the gateway's address, without a path.
	GatewayURL string
	// Token is sent to the gateway as a bearer token.
	Token string
	// Work is the folder that holds the worktrees, each under its Repo.Name.
	Work string
	// ConfigDir is a folder outside the worktrees that the agent can read.
	ConfigDir string
}

// originConfig is the git configuration that makes the gate a worktree's origin. Its argument is the repo's URL at the gate.
const originConfig = `[remote "origin"]
	url = "%[1]s"
	fetch = +refs/heads/*:refs/remotes/origin/*
[lfs]
	url = "%[1]s/info/lfs"
	pushurl = "%[1]s/info/lfs"
[push]
	default = current
	autoSetupRemote = true
`

var globCharacter = regexp.MustCompile(`[\\*?\[]`)

// Env returns the environment that gives each worktree its origin, and the files, by name, that the caller
// must write to ConfigDir. The token is in none of the files. Each file is included only for its own worktree,
// so other repos that the agent clones keep their own origins. Env sets GIT_CONFIG_COUNT, so nothing else may.
func Env(client Client, repos ...Repo) (env []string, files map[string][]byte) {
	base := strings.TrimSuffix(client.GatewayURL, "/") + Prefix
	settings := []setting{
		{"http." + base + ".extraHeader", "Authorization: Bearer " + client.Token},
		{"http." + base + ".proxy", ""},
	}
	files = map[string][]byte{}
	for _, repo := range repos {
		name := fileName(repo) + ".gitconfig"
		path := url.URL{Path: repo.Name + ".git"}
		files[name] = fmt.Appendf(nil, originConfig, base+path.EscapedPath())
		// An includeIf condition is a glob, so the path has to be escaped.
		gitDir := globCharacter.ReplaceAllString(filepath.Join(client.Work, repo.Name, ".git"), `\$0`)
		for _, pattern := range []string{gitDir, gitDir + "/worktrees/*"} {
			settings = append(settings, setting{"includeIf.gitdir:" + pattern + ".path", filepath.Join(client.ConfigDir, name)})
		}
	}
	return append(configEnv(settings...), "GIT_TERMINAL_PROMPT=0"), files
}

// setting is one entry of git's configuration.
type setting struct{ key, value string }

// configEnv returns the variables that pass settings to git without a file.
func configEnv(settings ...setting) []string {
	env := []string{fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(settings))}
	for i, s := range settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.value))
	}
	return env
}
