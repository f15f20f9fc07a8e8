// Package testenv gives tests the real parts that they run against.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// Missing skips a test for want of a tool, or fails it under CI=true.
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

// TempDir is t.TempDir for folders that may end up holding read-only ones, such as Go's module cache.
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
		return build(t, filepath.Join(Root(), "bin", name), "CGO_ENABLED=0", "-C", filepath.Join("deploy", "temporal"), ".")
	}
	return build(t, filepath.Join(Root(), "bin", name), "CGO_ENABLED=0", "-C", ".", "./cmd/"+name)
}

// Example is Program for the example pipeline.
func Example(t testing.TB) string {
	t.Helper()
	return build(t, filepath.Join(Root(), "bin", "example"), "CGO_ENABLED=0", "-C", ".", "./starter/example")
}

// RaceProgram is Program with the race detector. It lies in bin too, where it finds the other programs.
func RaceProgram(t testing.TB, name string) string {
	t.Helper()
	return build(t, filepath.Join(Root(), "bin", name+".race"), "CGO_ENABLED=1", "-C", ".", "-race", "./cmd/"+name)
}

var builds sync.Map

// build takes the arguments of go build, starting with -C and a folder.
func build(t testing.TB, output, env string, args ...string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(output, sync.OnceValues(func() ([]byte, error) {
		cmd := exec.Command("go", slices.Concat([]string{"build"}, args[:2], []string{"-buildvcs=false", "-o", output}, args[2:])...)
		cmd.Dir, cmd.Env = Root(), append(os.Environ(), env)
		return cmd.CombinedOutput()
	}))
	if out, err := once.(func() ([]byte, error))(); err != nil {
		t.Fatalf("build %s: %v\n%s", output, err, out)
	}
	return output
}
