package gitgate

import (
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

// Client is how things look from where the agent runs.
type Client struct {
	// GatewayURL has no path, and Token is sent to it as a bearer token.
	GatewayURL, Token string
	// Work holds the worktrees, each under its Repo.Name.
	Work string
	// ConfigDir is a folder outside the worktrees that the agent can read.
	ConfigDir string
}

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

// Env returns the variables that give each worktree its origin, and the files, by name, that must
// be in ConfigDir. The token is in no file, and the agent's other repos keep their own origins.
// It sets GIT_CONFIG_COUNT, so nothing else may.
func Env(client Client, repos ...Repo) (env []string, files map[string][]byte) {
	base := strings.TrimSuffix(client.GatewayURL, "/") + Prefix
	settings := []setting{
		{"http." + base + ".extraHeader", "Authorization: Bearer " + client.Token},
		{"http." + base + ".proxy", ""},
	}
	files = map[string][]byte{}
	for _, repo := range repos {
		name := fileName(repo) + ".gitconfig"
		files[name] = fmt.Appendf(nil, originConfig, base+(&url.URL{Path: repo.Name + ".git"}).EscapedPath())
		gitDir := globCharacter.ReplaceAllString(filepath.Join(client.Work, repo.Name, ".git"), `\$0`)
		for _, pattern := range []string{gitDir, gitDir + "/worktrees/*"} {
			settings = append(settings, setting{"includeIf.gitdir:" + pattern + ".path", filepath.Join(client.ConfigDir, name)})
		}
	}
	return append(configEnv(settings...), "GIT_TERMINAL_PROMPT=0"), files
}

type setting struct{ key, value string }

func configEnv(settings ...setting) []string {
	env := []string{fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(settings))}
	for i, s := range settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.value))
	}
	return env
}
