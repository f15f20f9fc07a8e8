//go:build real

package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// packageTrials each install a package from its public registry, and use it. files is what the repo starts with.
var packageTrials = []struct {
	tool, script string
	files        map[string]string
}{
	{tool: "go", script: "go mod init app && go get github.com/google/uuid@v1.6.0 && go build github.com/google/uuid"},
	{tool: "npm", script: "npm install is-number@7.0.0 && node -e 'require(\"is-number\")'", files: map[string]string{"package.json": "{}"}},
	{tool: "pnpm", script: "pnpm add is-odd@3.0.1 && node -e 'require(\"is-odd\")' && test ! -e .pnpm-store", files: map[string]string{"package.json": "{}"}},
	{tool: "pip3", script: "python3 -m venv .venv && .venv/bin/pip install six==1.16.0 && .venv/bin/python -c 'import six'"},
	{tool: "uv", script: "uv init --bare && uv add idna==3.7 && uv run python -c 'import idna' && ! grep dispatch.internal uv.lock"},
	{tool: "cargo", script: "cargo init --name app && cargo add itoa@1 && cargo run"},
	{tool: "mvn", script: "mvn -B -q compile && test -f target/classes/App.class", files: map[string]string{
		"src/main/java/App.java": "class App { org.junit.Test test; }",
		"pom.xml": `<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>app</artifactId><version>1</version>
			<properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
			<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency></dependencies></project>`,
	}},
}

// TestRealPackageManagers runs each in two spaces. The second must find its packages in the host's store, and add none.
func TestRealPackageManagers(t *testing.T) {
	script := "scenes:\n"
	for _, trial := range packageTrials {
		script += fmt.Sprintf("  - {when: CASE-%s., steps: [{shell: %q, timeoutSeconds: 170}]}\n", trial.tool, trial.script+" && echo installed")
	}
	// The server reaches the registries as this machine does.
	path := filepath.Join(testenv.Root(), ".tools", "packages", "bin") + ":" + strings.TrimPrefix(agentsPath(t, ""), "PATH=")
	serverEnv := slices.DeleteFunc(os.Environ(), func(pair string) bool { return !machineSetting.MatchString(pair) })
	home, _ := os.UserHomeDir()
	serverEnv = append(serverEnv, "PATH="+path,
		"RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), home+"/.rustup"), "PYENV_ROOT="+cmp.Or(os.Getenv("PYENV_ROOT"), home+"/.pyenv"))
	w := newWorld(t, setup{script: script, serverEnv: serverEnv})
	stored := func() int { return len(filesHolding(w.home.Path("downloads"), "")) }

	for _, trial := range packageTrials {
		t.Run(trial.tool, func(t *testing.T) {
			w := w.in(t)
			files := map[string]string{".gitignore": "node_modules\n.venv\ntarget\n"}
			maps.Copy(files, trial.files)
			w.repo = w.newRepo(trial.tool+"/app", files)
			counts := []int{stored()}
			for _, space := range []string{"first", "second"} {
				started := time.Now()
				events := w.delivered(w.run("CASE-" + trial.tool + "."))
				if result := textOf(events, run.EventToolResult); !strings.HasSuffix(strings.TrimSpace(result), "installed") {
					t.Fatalf("the %s space gave:\n%s\n%s", space, result, textOf(events, run.EventViolation))
				}
				counts = append(counts, stored())
				t.Logf("the %s space took %s", space, time.Since(started).Round(100*time.Millisecond))
			}
			if counts[1] == counts[0] || counts[2] != counts[1] {
				t.Errorf("the store went through %v files", counts)
			}
		})
	}
}

var machineSetting = regexp.MustCompile(`(?i)^(\w*_proxy|GOPROXY|GOSUMDB|GOTOOLCHAIN|JAVA_HOME|SSL_CERT_\w+|NODE_EXTRA_CA_CERTS|PIP_\w+|UV_\w+|npm_config_\w+)=`)
