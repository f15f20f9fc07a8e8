package cli

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestSeveralRunsExitAsTheFirstThatFailed(t *testing.T) {
	a := newApp(System{Err: io.Discard, Getenv: func(string) string { return "" }})
	failures := map[string]error{"refused": run.Invalidf("no"), "broken": io.ErrUnexpectedEOF}
	err := a.forEachRun([]string{"fine", "refused", "broken"}, func(id string) error { return failures[id] })
	if !errors.Is(err, exitUsage) {
		t.Errorf("got %v, want the status of a refusal", err)
	}
}

func TestEveryCommandOnRunsTakesTheirNames(t *testing.T) {
	// These resolve a run or a space by themselves.
	byThemselves := []string{"takeover", "handback", "compare"}
	root := newApp(System{Getenv: func(string) string { return "" }}).root()
	found := 0
	for _, cmd := range root.Commands() {
		words := append(strings.Fields(cmd.Use), "")
		takes, listed := commandsOnRuns[cmd.Name()]
		if !listed {
			if strings.Contains(words[1], "RUN") && !slices.Contains(byThemselves, cmd.Name()) {
				t.Errorf("commandsOnRuns lacks `%s`", cmd.Use)
			}
			continue
		}
		found++
		if takes.several != strings.Contains(words[1], "...") || (takes.latestByDefault && !strings.HasPrefix(words[1], "[")) {
			t.Errorf("`%s` is listed as %+v", cmd.Use, takes)
		}
	}
	if found != len(commandsOnRuns) {
		t.Errorf("only %d of the %d names in commandsOnRuns are commands", found, len(commandsOnRuns))
	}
}
