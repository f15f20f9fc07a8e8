package claude

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// minVersion is the oldest release whose protocol the adapter is tested against.
	minVersion = "2.1.358"
	npmPackage = "@anthropic-ai/claude-code"
	remedy     = "run `npm install -g " + npmPackage + "@latest`, and start dispatchd with that claude on its PATH"

	versionTimeout = 30 * time.Second
)

// accepted maps the path of a program that passed the version check to its os.FileInfo at the time.
var accepted sync.Map

// findProgram returns the real path of a claude that is new enough.
func findProgram() (string, error) {
	program, err := exec.LookPath("claude")
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	var now os.FileInfo
	if err == nil {
		now, err = os.Stat(program)
	}
	if err != nil {
		return "", run.Invalidf("the claude adapter needs Claude Code (%v): %s", err, remedy)
	}
	if then, ok := accepted.Load(program); ok && unchanged(then.(os.FileInfo), now) {
		return program, nil
	}
	if err := checkVersion(program); err != nil {
		return "", err
	}
	accepted.Store(program, now)
	return program, nil
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// checkVersion runs outside the sandbox, so it shows the program nothing of the server's environment.
func checkVersion(program string) error {
	ctx, cancel := context.WithTimeout(context.Background(), versionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--version")
	cmd.Env, cmd.Dir, cmd.WaitDelay = []string{}, filepath.Dir(program), time.Second
	out, err := cmd.Output()
	if err != nil {
		return run.Invalidf("`%s --version` failed (%v): %s", program, err, remedy)
	}
	said := run.Headline(string(out), 100)
	version := parseVersion(said)
	if version == nil || !strings.Contains(said, "Claude Code") {
		return run.Invalidf("%s is not Claude Code itself, its version is %q: %s", program, said, remedy)
	}
	if slices.Compare(version, parseVersion(minVersion)) < 0 {
		return run.Invalidf("%s is %s, and the claude adapter needs %s or later: %s", program, said, minVersion, remedy)
	}
	return nil
}

// parseVersion returns the three numbers that text starts with, or nil.
func parseVersion(text string) []int {
	v := make([]int, 3)
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &v[0], &v[1], &v[2]); err != nil {
		return nil
	}
	return v
}

// installation returns the npm package that holds the program. Any other install is
// one file, whose folder may hold things that the agent must not see.
func installation(program string) string {
	folder := filepath.FromSlash("/node_modules/" + npmPackage + "/")
	if i := strings.LastIndex(program, folder); i >= 0 {
		return filepath.Clean(program[:i+len(folder)])
	}
	return program
}
