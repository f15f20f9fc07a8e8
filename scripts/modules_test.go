// Package scripts tests the scripts that build and package Dispatch.
package scripts

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
)

// output runs a command that has to succeed, and returns its trimmed stdout.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// requiredVersions returns the version of each module that a go.mod file requires.
func requiredVersions(t *testing.T, path string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	file, err := modfile.Parse(path, text, nil)
	if err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, required := range file.Require {
		versions[required.Mod.Path] = required.Mod.Version
	}
	return versions
}

// One dependency at two versions is compiled twice, and so is everything that imports it.
func TestBothModulesRequireTheSameVersions(t *testing.T) {
	server := requiredVersions(t, "../deploy/temporal/go.mod")
	for module, version := range requiredVersions(t, "../go.mod") {
		if strings.HasPrefix(module, "go.opentelemetry.io/otel") {
			continue // Temporal's server does not compile with its stable log API.
		}
		if other, shared := server[module]; shared && other != version {
			t.Errorf("%s is at %s in go.mod and at %s in deploy/temporal/go.mod: run scripts/align-modules", module, version, other)
		}
	}
}

func TestTheServersOwnFlagsTouchNoSharedPackage(t *testing.T) {
	flags := output(t, exec.CommandContext(t.Context(), "./with-server-flags", "go", "env", "GOFLAGS"))
	patterns := regexp.MustCompile(`-gcflags=([^=]+)/\.\.\.=`).FindAllStringSubmatch(flags, -1)
	if len(patterns) == 0 {
		t.Fatalf("no pattern was found in %s", flags)
	}
	packages := output(t, exec.CommandContext(t.Context(), "go", "list", "-C", "..", "-deps", "./cmd/..."))
	for path := range strings.FieldsSeq(packages) {
		for _, pattern := range patterns {
			if strings.HasPrefix(path+"/", pattern[1]+"/") {
				t.Errorf("the main module uses %s, so it is compiled twice: narrow %s in scripts/with-server-flags", path, pattern[1])
			}
		}
	}
}
