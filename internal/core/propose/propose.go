// Package propose works out a first .dispatch.yaml for a repo, from the files that its package managers and its dev container leave.
package propose

import (
	"bytes"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/tidwall/gjson"
)

// Proposal is a repo's file, with what the user should know of it.
type Proposal struct {
	File  teamfile.RepoFile
	Notes []string
}

// proposer is the state of one RepoFile.
type proposer struct {
	Proposal
	repo          fs.FS
	setup, checks []string
}

// RepoFile proposes the file for a repo.
func RepoFile(repo fs.FS) Proposal {
	p := &proposer{repo: repo}
	p.node()
	p.python()
	for _, known := range toolchains {
		if p.has(known.file) {
			p.add(known.setup, known.check)
		}
	}
	p.jvm()
	p.devContainer()

	p.File.Setup = strings.Join(p.setup, " && ")
	p.File.Check = strings.Join(p.checks, " && ")
	if p.File.Check == "" && makeTarget.Match(p.read("Makefile")) {
		p.File.Check = "make test"
	}
	if p.File.Setup == "" && p.File.Check == "" {
		p.note("No lock file that Dispatch knows is at the repo's top, so add setup and check yourself.")
	}
	if p.has("compose.yaml") || p.has("compose.yml") || p.has("docker-compose.yml") || p.has("docker-compose.yaml") {
		p.note("A sandbox runs no containers. Start what the Compose file has as services, or reach it on your machine with network.forward.")
	}
	return p.Proposal
}

var makeTarget = regexp.MustCompile(`(?m)^test\s*:`)

// toolchains are those whose commands follow from one file.
var toolchains = []struct{ file, setup, check string }{
	{"go.mod", "go mod download", "go test ./..."},
	{"Cargo.toml", "cargo fetch", "cargo test"},
	{"Gemfile.lock", "bundle config set --local path vendor/bundle && bundle install", ""},
	{"composer.lock", "composer install", ""},
	{"mix.lock", "mix deps.get", "mix test"},
}

func (p *proposer) has(name string) bool {
	_, err := fs.Stat(p.repo, name)
	return err == nil
}

// read returns a file without its byte order mark, or nothing if it cannot be read.
func (p *proposer) read(name string) []byte {
	data, _ := fs.ReadFile(p.repo, name)
	return bytes.TrimPrefix(data, []byte("\uFEFF"))
}

func (p *proposer) add(setup, check string) {
	if setup != "" && !slices.Contains(p.setup, setup) {
		p.setup = append(p.setup, setup)
	}
	if check != "" {
		p.checks = append(p.checks, check)
	}
}

func (p *proposer) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// devServers are the ports on which the usual dev servers listen, by a word of their command.
var devServers = []struct {
	word string
	port int
}{{"vite", 5173}, {"next ", 3000}, {"nuxt", 3000}, {"astro", 4321}, {"react-scripts", 3000}, {"ng serve", 4200}}

var portFlag = regexp.MustCompile(`(?:--port[= ]|-p )(\d{4,5})\b`)

func (p *proposer) node() {
	if !p.has("package.json") {
		return
	}
	manager, install := "npm", "npm install"
	switch {
	case p.has("pnpm-lock.yaml"):
		manager, install = "pnpm", "pnpm install --frozen-lockfile"
	case p.has("yarn.lock") && p.has(".yarnrc.yml"):
		manager, install = "yarn", "yarn install --immutable"
	case p.has("yarn.lock"):
		manager, install = "yarn", "yarn install --frozen-lockfile"
	case p.has("bun.lock") || p.has("bun.lockb"):
		manager, install = "bun", "bun install --frozen-lockfile"
	case p.has("package-lock.json") || p.has("npm-shrinkwrap.json"):
		install = "npm ci"
	}

	scripts := gjson.GetBytes(p.read("package.json"), "scripts")
	check := ""
	if test := scripts.Get("test").Str; test != "" && !strings.Contains(test, "no test specified") {
		check = manager + " run test"
	}
	p.add(install, check)

	dev := scripts.Get("dev").Str
	for _, server := range devServers {
		if !strings.Contains(dev+" ", server.word) {
			continue
		}
		port := server.port
		if groups := portFlag.FindStringSubmatch(dev); groups != nil {
			port, _ = strconv.Atoi(groups[1]) // The pattern allows only digits.
		}
		p.File.Services = append(p.File.Services, run.Service{Name: "web", Run: manager + " run dev", Port: port})
		return
	}
}

func (p *proposer) python() {
	usesPytest := p.has("pytest.ini") || p.has("conftest.py") || p.has("tests/conftest.py")
	for _, name := range []string{"pyproject.toml", "requirements.txt", "requirements-dev.txt", "setup.cfg"} {
		usesPytest = usesPytest || bytes.Contains(p.read(name), []byte("pytest"))
	}
	check := func(runner string) string {
		if usesPytest {
			return runner + "pytest"
		}
		return ""
	}

	switch {
	case p.has("uv.lock"):
		p.add("uv sync --frozen", check("uv run "))
	case p.has("poetry.lock"):
		p.add("poetry install", check("poetry run "))
		p.setEnv("POETRY_VIRTUALENVS_IN_PROJECT", "true")
	case p.has("requirements.txt") || p.has("setup.py") || bytes.Contains(p.read("pyproject.toml"), []byte("[project]")):
		install := "-e ."
		if p.has("requirements.txt") {
			install = "-r requirements.txt"
		}
		if p.has("requirements-dev.txt") {
			install += " -r requirements-dev.txt"
		} else if usesPytest {
			install += " pytest"
		}
		p.add("python3 -m venv .venv && .venv/bin/pip install "+install, check(""))
		p.setEnv("PATH", "$PWD/.venv/bin:$PATH")
	}
}

func (p *proposer) jvm() {
	switch {
	case p.has("pom.xml") && p.has("mvnw"):
		p.add("./mvnw -B -q dependency:resolve", "./mvnw -B test")
	case p.has("pom.xml"):
		p.add("mvn -B -q dependency:resolve", "mvn -B test")
	case p.has("gradlew"):
		p.add("", "./gradlew test")
	}
}

func (p *proposer) setEnv(name, value string) {
	if p.File.Env == nil {
		p.File.Env = map[string]string{}
	}
	p.File.Env[name] = value
}
