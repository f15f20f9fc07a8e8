// Package testenv provides what tests run against: external tools, Dispatch's own built programs, and a private PostgreSQL.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// Missing skips a test because a tool is not installed. With CI=true it fails the test instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	unavailable(t, what+" is missing: `make test` installs it")
}

func unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Root returns the top folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Tool returns the path of a program, from the checkout's pinned tools or else the PATH.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join(Root(), ".tools", "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, name)
	return ""
}

// TempDir is like t.TempDir, but can also clean up read-only folders, such as those of Go's module cache.
func TempDir(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwX", dir).Run() })
	return dir
}

// Program brings bin/NAME up to date, once per test process, and returns its path.
// If DISPATCH_TEST_PROGRAMS names a folder, such as that of a release, the program there is taken as it is.
func Program(t testing.TB, name string) string {
	t.Helper()
	if dir := os.Getenv("DISPATCH_TEST_PROGRAMS"); dir != "" {
		return filepath.Join(dir, name)
	}
	if name == "dispatch-temporal" {
		return build(t, target{name: name, wrapper: "scripts/with-server-flags", pkg: "."})
	}
	return build(t, target{name: name, pkg: "./cmd/" + name})
}

// Example builds the example pipeline, once per test process, and returns its path.
func Example(t testing.TB) string {
	t.Helper()
	return build(t, target{name: "example", pkg: "./starter/example"})
}

// RaceProgram builds a program with the race detector, and returns its path.
// It is put in bin too, because a program looks for the others beside itself.
func RaceProgram(t testing.TB, name string) string {
	t.Helper()
	return build(t, target{name: name + ".race", pkg: "./cmd/" + name, race: true})
}

// target is a program to build.
type target struct {
	name    string // of its file in bin
	wrapper string // a script that runs go in another module, relative to Root
	pkg     string // its main package, relative to its module
	race    bool
}

// builds maps each target to a func() error that builds it at the first call, and repeats that result afterwards.
var builds sync.Map

// build builds a program once per test process, and returns its path.
func build(t testing.TB, program target) string {
	t.Helper()
	path := filepath.Join(Root(), "bin", program.name)
	once, _ := builds.LoadOrStore(program, sync.OnceValue(func() error { return program.buildTo(path) }))
	if err := once.(func() error)(); err != nil {
		t.Fatalf("build %s: %v", path, err)
	}
	return path
}

func (program target) buildTo(path string) error {
	args := []string{"go", "build", "-buildvcs=false", "-ldflags", "-s -w", "-o", path}
	if program.wrapper != "" {
		args = append([]string{filepath.Join(Root(), program.wrapper)}, args...)
	}
	cgo := "CGO_ENABLED=0"
	if program.race {
		args = append(args, "-race")
		cgo = "CGO_ENABLED=1" // The race detector needs cgo.
	}
	cmd := exec.Command(args[0], append(args[1:], program.pkg)...)
	cmd.Dir = Root()
	cmd.Env = append(cmd.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}
