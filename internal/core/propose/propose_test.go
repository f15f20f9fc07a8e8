package propose

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/dispatch/dispatch/internal/core/teamfile"
)

func TestAProposalFollowsTheReposFilesAndLoadsAgain(t *testing.T) {
	for _, c := range []struct {
		files map[string]string
		want  []string
	}{
		{map[string]string{"package.json": `{"scripts": {"test": "vitest", "dev": "vite --port 4000"}}`, "pnpm-lock.yaml": ""},
			[]string{"pnpm install --frozen-lockfile", "check: pnpm run test", "port: 4000"}},
		{map[string]string{"uv.lock": "", "pyproject.toml": "pytest", "Cargo.toml": ""}, []string{"uv sync --frozen && cargo fetch", "uv run pytest && cargo test"}},
		{map[string]string{".devcontainer/devcontainer.json": "\ufeff" + `{ // a comment
			"containerEnv": {"TOKEN": "${localEnv:MY_TOKEN}", "B": "x$y"}, "onCreateCommand": "sudo apt install x", "postCreateCommand": ["make", "all of it"],}`},
			[]string{"${MY_TOKEN}", "x$$y", "make 'all of it'", "has no root"}},
	} {
		repo := fstest.MapFS{}
		for name, text := range c.files {
			repo[name] = &fstest.MapFile{Data: []byte(text)}
		}
		proposal := RepoFile(repo)
		text, err := proposal.File.Export()
		loaded, loadErr := teamfile.LoadRepoFile("file", text)
		if err != nil || loadErr != nil || loaded.Setup != proposal.File.Setup {
			t.Errorf("%s does not load again: %v, %v", text, err, loadErr)
		}
		for _, want := range c.want {
			if got := string(text) + strings.Join(proposal.Notes, "\n"); !strings.Contains(got, want) {
				t.Errorf("want %q in:\n%s", want, got)
			}
		}
	}
}
