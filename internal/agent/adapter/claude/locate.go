package claude

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/semver"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// minVersion is the oldest release whose protocol the adapter is tested against.
	minVersion = "2.1.358"
	npmPackage = "@anthropic-ai/claude-code"
	remedy     = "run `npm install -g " + npmPackage + "@latest`, and start dispatchd with that claude on its PATH"

	versionTimeout = 30 * time.Second
)

// accepted caches the version check, which is slow. It maps the path of a program that passed to its os.FileInfo at the time.
var accepted sync.Map

// findProgram returns the real path of the claude on the PATH, after checking that it is new enough.
func findProgram() (string, error) {
	program, info, err := resolveProgram("claude")
	if err != nil {
		return "", run.Invalidf("the claude adapter needs Claude Code (%v): %s", err, remedy)
	}
	if checked, ok := accepted.Load(program); ok && unchanged(checked.(os.FileInfo), info) {
		return program, nil
	}
	if err := checkVersion(program); err != nil {
		return "", err
	}
	accepted.Store(program, info)
	return program, nil
}

// resolveProgram looks a program up on the PATH, and follows symbolic links to the file itself.
func resolveProgram(name string) (string, os.FileInfo, error) {
	link, err := exec.LookPath(name)
	if err != nil {
		return "", nil, err
	}
	program, err := filepath.EvalSymlinks(link)
	if err != nil {
		return "", nil, err
	}
	info, err := os.Stat(program)
	return program, info, err
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// checkVersion asks the program for its version. That happens outside the sandbox, so the program gets an empty environment.
func checkVersion(program string) error {
	ctx, cancel := context.WithTimeout(context.Background(), versionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--version")
	cmd.Env = []string{}
	cmd.Dir = filepath.Dir(program)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return run.Invalidf("`%s --version` failed (%v): %s", program, err, remedy)
	}
	reported := run.Headline(string(out), 100)
	version, _, _ := strings.Cut("v"+reported, " ")
	if !semver.IsValid(version) || !strings.Contains(reported, "Claude Code") {
		return run.Invalidf("%s is not Claude Code itself, its version is %q: %s", program, reported, remedy)
	}
	if semver.Compare(version, "v"+minVersion) < 0 {
		return run.Invalidf("%s is %s, and the claude adapter needs %s or later: %s", program, reported, minVersion, remedy)
	}
	return nil
}

// installation returns what the sandbox has to mount for the program: its npm package, or else only
// the file, because the folder around it may hold things that the agent must not see.
func installation(program string) string {
	folder := filepath.FromSlash("/node_modules/" + npmPackage + "/")
	if i := strings.LastIndex(program, folder); i >= 0 {
		return filepath.Clean(program[:i+len(folder)])
	}
	return program
}
