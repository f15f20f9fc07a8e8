package environment

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/teamfile"
)

const greedy = `
carry: [node_modules, .env]
env: {PLAIN: a$$b, URL: "db://$PLAIN/$DB_PASSWORD", PATH: "$PWD/bin:$PATH"}
services: {web: {run: npm start, port: 3000}}
mcp:
  local: {command: server}
  keyed: {command: server, env: {KEY: $SERVER_KEY}}
  remote: {url: "https://mcp.test/"}
network: {allow: [api.test], deny: [github.com], forward: [5432]}
limits: {memory: 8GiB, silence: 1h}
`

const usualMemory = 2 << 30

func repoOf(t *testing.T, text string) Repo {
	t.Helper()
	file, err := teamfile.LoadRepoFile("file", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return Repo{Name: "app", Root: "/work/app", Setup: agentsetup.Setup{File: file}}
}

func inputOf(repo Repo) Input {
	in := Input{Repos: []Repo{repo}, HasSecret: func(string, bool) bool { return true }}
	in.Host.Run.Memory = usualMemory
	in.Run.Terms.UsualSilence = true
	return in
}

func TestARepoGetsExactlyWhatIsAccepted(t *testing.T) {
	repo := repoOf(t, greedy)
	wanted := Wanted(repo.Setup, usualMemory)
	if len(wanted) != 8 {
		t.Fatalf("it asks for %v", wanted)
	}
	rapid.Check(t, func(t *rapid.T) {
		repo.Accepted = slices.DeleteFunc(slices.Clone(wanted), func(g Grant) bool { return rapid.Bool().Draw(t, g.String()) })
		repo.Stranger = rapid.Bool().Draw(t, "stranger")
		env := Resolve(inputOf(repo))
		for _, grant := range wanted {
			got := map[GrantKind]bool{
				GrantHost:    len(env.Network.Allow) > 0,
				GrantForward: len(env.Forward) > 0,
				GrantSecret:  len(env.Secrets) > 0,
				GrantMCP:     slices.ContainsFunc(env.MCP, func(s Server) bool { return strings.HasPrefix(grant.Value, s.Name+":") }),
				GrantCarry:   len(Carry(repo.Setup.File, repo.Accepted)) == 2 && !repo.Stranger,
				GrantMemory:  env.Limits.Memory > 0,
				GrantSilence: env.Limits.Silence > 0,
			}[grant.Kind]
			withheld := repo.Stranger && slices.Contains([]GrantKind{GrantSecret, GrantForward, GrantCarry}, grant.Kind)
			if want := repo.Accepted.Has(grant) && !withheld; got != want {
				t.Fatalf("may it %s? got %t", grant, got)
			}
		}
		if len(env.Services) != 1 || len(env.Network.Deny) != 1 || len(env.MCP) == 0 {
			t.Fatalf("what needs no consent is missing from %+v", env)
		}
		if len(repo.Accepted) < len(wanted) && len(env.Notices) == 0 {
			t.Fatal("the run is not told what it goes without")
		}
	})
}

func TestAChangedServerNeedsConsentAgain(t *testing.T) {
	accepted := Wanted(repoOf(t, `{env: {HOST: a.test}, mcp: {m: {url: "https://${HOST}/"}}}`).Setup, 0)
	repo := repoOf(t, `{env: {HOST: b.test}, mcp: {m: {url: "https://${HOST}/"}}}`)
	repo.Accepted = accepted
	if env := Resolve(inputOf(repo)); len(env.MCP) > 0 {
		t.Errorf("it got %+v", env.MCP)
	}
}

func TestTheRequestAndTheTeamWinAndAServersSecretStaysItsOwn(t *testing.T) {
	repo := repoOf(t, greedy)
	repo.Accepted = Wanted(repo.Setup, usualMemory)
	in := inputOf(repo)
	in.Run.Terms.Environment = run.Environment{Env: map[string]string{"PLAIN": "$own"}, Secrets: []string{"SERVER_KEY", "EXTRA"}}
	in.Run.Terms.Memory = 1 << 30
	in.Workspace.MCP = map[string]team.MCPServer{"local": {Command: "teams"}}
	env := Resolve(in)
	ofRepos, ofRequest := env.Pairs(Builtins{Path: "/bin"}, map[string]string{"DB_PASSWORD": "p$w", "EXTRA": "e", "SERVER_KEY": "k"})
	if got, want := fmt.Sprint(ofRepos, ofRequest), "[PATH=/work/app/bin:/bin URL=db://$own/p$w] [PLAIN=$own EXTRA=e]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if env.Limits.Memory != 0 || env.MCP[0].Command != "teams" || len(env.MCP) != 3 {
		t.Errorf("got %+v", env)
	}
}

func TestAMissingSecretIsNamed(t *testing.T) {
	repo := repoOf(t, `env: {TOKEN: $TOKEN}`)
	repo.Accepted = Wanted(repo.Setup, 0)
	in := inputOf(repo)
	in.HasSecret = func(string, bool) bool { return false }
	if env := Resolve(in); len(env.Variables) > 0 || !strings.Contains(strings.Join(env.Notices, ""), "--secret TOKEN") {
		t.Errorf("got %+v", env)
	}
}
