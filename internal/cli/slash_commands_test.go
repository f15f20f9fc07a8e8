package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/home"
)

func TestAMistypedCommandIsRefused(t *testing.T) {
	repo := t.TempDir()
	commands := filepath.Join(repo, ".claude", "commands", "team")
	if err := os.MkdirAll(commands, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(commands, "todos.md"), []byte("List them."), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "-m", "Start"}} {
		if err := git.Isolated(repo).As("Ada", "ada@example.com").Run(t.Context(), args...); err != nil {
			t.Fatal(err)
		}
	}
	a := &app{program: "dispatch", api: &client.Client{Home: home.Dir(t.TempDir())}}
	for _, c := range []struct {
		text    string
		strict  bool
		refusal string
	}{
		{"/gaol pass the tests", false, "did you mean /goal?"},
		{"@Dev /Compcat", false, "did you mean /compact?"},
		{"/dif", true, "did you mean /diff?"},
		{"/help", false, "`dispatch chat`"},
		{"/clear", true, "/help lists them"},
		{"/tmp is full", false, ""},
		{"/etc/hosts is wrong", true, ""},
		{" /gaol is a typo in the docs", true, ""},
		{"/goal pass the tests", true, ""},
		{"/todos", true, ""},
		{"/team:todos", true, ""},
	} {
		err := a.checkCommand(t.Context(), c.text, []string{repo}, c.strict)
		if (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%q gave %v, want %q", c.text, err, c.refusal)
		}
	}
}
