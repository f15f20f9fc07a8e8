package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// TestThePipelinesPageShowsTheExamplesAsTheyAre holds the page to the code that `make test-real` runs.
func TestThePipelinesPageShowsTheExamplesAsTheyAre(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(filepath.Join(testenv.Root(), path))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	page := read("docs/pipelines.md")
	for _, file := range []string{"python/pipeline.py", "typescript/workflows.ts", "typescript/main.ts"} {
		block := "```" + filepath.Dir(file) + "\n" + read("examples/pipelines/"+file) + "```\n"
		if !strings.Contains(page, block) {
			t.Errorf("docs/pipelines.md has no block that equals examples/pipelines/%s", file)
		}
	}
}
