// Package demo is a sample repo with a failing test, and a scripted model that fixes it.
package demo

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"

	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// Task is what the agent is asked.
const Task = "Fix the failing test"

var (
	//go:embed sample
	sample embed.FS
	//go:embed script.yaml
	script []byte
)

// Repo makes the sample repo in dir, which must not hold one yet.
func Repo(ctx context.Context, dir string) error {
	files, err := fs.Sub(sample, "sample")
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return fmt.Errorf("copy the sample's files: %w", err)
	}
	for _, args := range [][]string{{"init", "-q", "-b", "main"}, {"add", "."}, {"commit", "-qm", "Add a slug maker"}} {
		git := exec.CommandContext(ctx, "git", append([]string{"-c", "user.name=Sample", "-c", "user.email=sample@example.com"}, args...)...)
		git.Dir = dir
		// Without HOME, the user's own git settings and hooks cannot get in the way.
		git.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		if out, err := git.CombinedOutput(); err != nil {
			return fmt.Errorf("make the sample repo: %w: %s", err, out)
		}
	}
	return nil
}

// Model serves the script on loopback until it is closed.
func Model() (*httptest.Server, error) {
	parsed, err := scripted.Parse(script)
	if err != nil {
		return nil, fmt.Errorf("parse the demo's script: %w", err)
	}
	return httptest.NewServer(scripted.New(parsed)), nil
}
