package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestAnAdaptersVariableFromTheServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverEnv: []string{`DB_PASSWORD=marker"<pass>`}, script: `
scenes:
  - when: CASE-print
    steps: [{shell: 'echo "it is $PGPASSWORD, of ${#PGPASSWORD} bytes"'}]
`})
	const team = "agents: [{name: Dev}]\nadapters: {builtin: {env: {PGPASSWORD: $%s}}}"
	w.applyTeam(team, "DB_PASSWORD")
	l := w.run("CASE-print")
	w.mentions("the result", w.results(l.ID), "it is [masked], of 13 bytes")
	journal, err := os.ReadFile(l.LogPath)
	w.check(err)
	if strings.Contains(string(journal), "marker") {
		t.Errorf("the journal holds the value:\n%s", journal)
	}

	w.applyTeam(team, "NOT_SET")
	out, err := w.command("dispatch", "run", "--detach", "CASE-print").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "$NOT_SET") {
		t.Errorf("a run without the variable gave %v: %s", err, out)
	}
}
