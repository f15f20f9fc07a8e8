//go:build real

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

const sdkExamplesScript = `
scenes:
  - when: Review the change
    steps:
      - shell: cat NOTE.md
      - calls: [{name: submit_output, arguments: {output: {verdict: It is sound.}}}]
      - text: Reviewed.
  - when: Write a note
    steps: [{shell: echo noted > NOTE.md}, {text: I wrote the note.}]
  - when: Be refused
    steps: [{faults: [{status: 401, always: true}]}]
`

// TestRealSDKExamples runs the pipelines page's examples on Temporal's SDKs, which scripts/install-examples installs.
func TestRealSDKExamples(t *testing.T) {
	examples := filepath.Join(testenv.Root(), "examples", "pipelines")
	installed := filepath.Join(testenv.Root(), ".tools", "examples")
	if _, err := os.Stat(filepath.Join(installed, "installed")); err != nil {
		testenv.Missing(t, "Temporal's SDKs for Python and TypeScript")
	}
	w := newWorld(t, setup{script: sdkExamplesScript, serverKey: true})

	t.Run("python", func(t *testing.T) {
		w.in(t).runSDKExample(filepath.Join(installed, "python", "bin", "python"), "-B", filepath.Join(examples, "python", "pipeline.py"))
	})
	t.Run("typescript", func(t *testing.T) {
		w := w.in(t)
		// Node looks for libraries beside the source, so the two are brought together outside the checkout.
		project := filepath.Join(w.dir, "typescript")
		libraries := filepath.Join(installed, "typescript", "node_modules")
		w.check(os.Mkdir(project, 0o755))
		w.check(os.Symlink(libraries, filepath.Join(project, "node_modules")))
		for _, file := range []string{"main.ts", "workflows.ts", "package.json", "tsconfig.json"} {
			w.must(w.command("cp", filepath.Join(examples, "typescript", file), project))
		}
		w.must(w.command("env", agentsPath(t, ""), filepath.Join(libraries, ".bin", "tsc"), "--project", project))
		w.runSDKExample("env", agentsPath(t, ""), filepath.Join(libraries, ".bin", "tsx"), filepath.Join(project, "main.ts"))
	})
}

// runSDKExample runs an example as the page says to, with a task that succeeds and with one that fails.
func (w *world) runSDKExample(example ...string) {
	start := func(task string) outcome {
		args := slices.Concat([]string{"-ec", `eval "$(dispatch env)"; exec "$@"`, "sh"}, example, []string{".", task})
		return w.launch(w.command("sh", args...))()
	}

	done := start("Write a note")
	id, verdict, _ := strings.Cut(strings.TrimSpace(done.stdout), ": ")
	if done.status != 0 || verdict != "It is sound." {
		w.t.Fatalf("the example gave %+v", done)
	}
	w.contains(w.dispatch("diff", id), "+noted")
	var fix run.Log
	w.check(json.Unmarshal([]byte(w.dispatch("show", id, "--json")), &fix))
	w.contains(fix.PipelineRunID, "fix-")

	if failed := start("Be refused"); failed.status == 0 || !strings.Contains(failed.stderr, "rejected the key") {
		w.t.Errorf("when its run failed, the example gave %+v", failed)
	}
}
