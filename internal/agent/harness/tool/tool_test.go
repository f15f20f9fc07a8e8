package tool_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/tool"
)

type (
	args  = map[string]any
	files = map[string]string
)

// bench is a working directory with its tools.
type bench struct {
	*testing.T
	dir      string
	tools    []tool.Tool
	streamed []string
}

func newBench(t *testing.T, content files, roots ...string) *bench {
	b := &bench{T: t, dir: t.TempDir()}
	for name, text := range content {
		b.must(os.MkdirAll(filepath.Dir(b.path(name)), 0o755))
		b.must(os.WriteFile(b.path(name), []byte(text), 0o644))
	}
	launch := adapter.Launch{Dir: b.dir}
	for _, root := range roots {
		launch.Roots = append(launch.Roots, b.path(root))
	}
	var err error
	b.tools, err = tool.Local(launch)
	b.must(err)
	return b
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) prepare(name string, arguments args) (tool.Job, error) {
	text, err := json.Marshal(arguments)
	b.must(err)
	return b.tools[slices.IndexFunc(b.tools, func(t tool.Tool) bool { return t.Name == name })].Prepare(string(text))
}

func (b *bench) call(name string, arguments args) (text string, failed bool) {
	job, err := b.prepare(name, arguments)
	if err != nil {
		return err.Error(), true
	}
	result, err := job.Run(b.Context(), tool.Caller{Progress: func(text string) { b.streamed = append(b.streamed, text) }})
	if err != nil {
		return err.Error(), true
	}
	return result.Text, result.IsError
}

func (b *bench) gives(name string, arguments args, want string) {
	b.Helper()
	if got, failed := b.call(name, arguments); failed || got != want {
		b.Errorf("%s %v: got %.500q, want %q", name, arguments, got, want)
	}
}

func (b *bench) works(name string, arguments args) string {
	b.Helper()
	got, failed := b.call(name, arguments)
	if failed {
		b.Errorf("%s %v: %s", name, arguments, got)
	}
	return got
}

func (b *bench) fails(name string, arguments args, want string) {
	b.Helper()
	if got, failed := b.call(name, arguments); !failed || !strings.Contains(got, want) {
		b.Errorf("%s %v: got %.500q, want an error with %q", name, arguments, got, want)
	}
}

// holds checks files' content; "" stands for a file that must not exist.
func (b *bench) holds(want files) {
	b.Helper()
	for name, text := range want {
		if got, err := os.ReadFile(b.path(name)); string(got) != text || (err != nil) != (text == "") {
			b.Errorf("%s: got %q, %v, want %q", name, got, err, text)
		}
	}
}
