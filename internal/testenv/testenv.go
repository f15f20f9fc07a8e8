// Package testenv gives tests the real parts that they run against.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// Missing skips a test for want of a tool, or fails it under CI=true.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing: `make test` installs it", what)
	}
	t.Skipf("%s is missing: `make test` installs it", what)
}

// Root returns the top folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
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

var builds sync.Map

// Program brings bin/NAME up to date, once per test process, and returns its path.
func Program(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "bin", name)
	build, _ := builds.LoadOrStore(name, sync.OnceValues(func() ([]byte, error) {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/"+name)
		cmd.Dir = Root()
		if name == "dispatch-temporal" {
			cmd.Args[len(cmd.Args)-1], cmd.Dir = ".", filepath.Join(Root(), "deploy", "temporal")
		}
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		return cmd.CombinedOutput()
	}))
	if out, err := build.(func() ([]byte, error))(); err != nil {
		t.Fatalf("build %s: %v\n%s", name, err, out)
	}
	return path
}
