package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/tools/txtar"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// TestJourneys plays each script in testdata/journeys on both databases and both provider APIs.
// A script's model.yaml is the model's script. The script starts in the sample repo, $REPO, with no server up;
// its other files are in $WORK.
func TestJourneys(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/journeys/*.txtar")
	if err != nil || len(files) == 0 {
		t.Fatalf("no journeys: %v", err)
	}
	for _, file := range files {
		for name, s := range map[string]setup{"sqlite-anthropic": {provider: run.Anthropic}, "postgres-openai": {provider: run.OpenAI, postgres: true}} {
			t.Run(name+"-"+strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
				t.Parallel()
				play(t, file, s)
			})
		}
	}
}

func play(t *testing.T, file string, s setup) {
	archive, err := txtar.ParseFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range archive.Files {
		if f.Name == "model.yaml" {
			s.script = string(f.Data)
		}
	}
	s.unstarted = true
	w := newWorld(t, s)
	testscript.RunT(serial{t}, testscript.Params{
		Files: []string{file}, WorkdirRoot: testenv.TempDir(t), Cmds: w.verbs(),
		Setup: func(env *testscript.Env) error {
			env.Cd, env.Vars = w.repo, append(append(env.Vars, w.env...), "REPO="+w.repo, "PROVIDER="+string(w.provider), "KEY="+providerKey)
			return nil
		},
	})
}

// serial keeps a script from waiting for a slot of its own while its world is already up.
type serial struct{ *testing.T }

func (serial) Parallel()                            {}
func (serial) Verbose() bool                        { return testing.Verbose() }
func (s serial) Run(_ string, f func(testscript.T)) { f(s) }

type verb = func(ts *testscript.TestScript, negated bool, args []string)

// verbs are the commands that journeys have besides testscript's own.
func (w *world) verbs() map[string]verb {
	return map[string]verb{
		// exits STATUS PROGRAM ARG... runs a program that must exit with that status.
		"exits": func(ts *testscript.TestScript, _ bool, args []string) {
			status, err := 0, ts.Exec(args[1], args[2:]...)
			if exit, ok := errors.AsType[*exec.ExitError](err); ok {
				status, err = exit.ExitCode(), nil
			}
			if ts.Check(err); strconv.Itoa(status) != args[0] {
				ts.Fatalf("the exit status is %d", status)
			}
		},
		// keep NAME sets a variable to the first line of the last stdout.
		"keep": func(ts *testscript.TestScript, _ bool, args []string) {
			line, _, _ := strings.Cut(ts.ReadFile("stdout"), "\n")
			ts.Setenv(args[0], line)
		},
		// newest NAME sets a variable to the id of the newest run.
		"newest": func(ts *testscript.TestScript, _ bool, args []string) {
			ts.Setenv(args[0], get[[]run.Log](w, "runs")[0].ID)
		},
		// await RUN PATTERN waits until the run's log, as JSON, matches.
		"await": func(_ *testscript.TestScript, _ bool, args []string) {
			pattern := regexp.MustCompile(args[1])
			w.until(args[0], args[1], func(run.Log) bool { return pattern.MatchString(w.dispatch("show", "--json", args[0])) })
		},
		// held TEXT waits until the model holds a reply in a conversation with that text, and release NAME lets it go on.
		"held":    func(_ *testscript.TestScript, _ bool, args []string) { w.held(args[0]) },
		"release": func(_ *testscript.TestScript, _ bool, args []string) { w.model.Release(args[0]) },
		// request prints the model's last request.
		"request": func(ts *testscript.TestScript, _ bool, _ []string) {
			requests := w.model.Requests()
			last := requests[len(requests)-1]
			_, _ = fmt.Fprintf(ts.Stdout(), "model: %s\ntools: %s\n%s\n%s\n", last.Model, strings.Join(last.Tools, " "), last.System, strings.Join(last.UserTexts, "\n"))
			for _, result := range last.ToolResults {
				_, _ = fmt.Fprintln(ts.Stdout(), "result:", result.Text)
			}
		},
		// fingerprint DIR prints a hash of all that is below a folder.
		"fingerprint": func(ts *testscript.TestScript, _ bool, args []string) {
			sum, err := fingerprint(ts.MkAbs(args[0]))
			ts.Check(err)
			_, _ = fmt.Fprintln(ts.Stdout(), sum)
		},
		// commit DIR makes a folder a repo, if it is none yet, and commits all that is in it.
		"commit": func(ts *testscript.TestScript, _ bool, args []string) {
			dir := ts.MkAbs(args[0])
			ts.Check(os.MkdirAll(dir, 0o755))
			w.git(dir, "init", "-q")
			w.git(dir, "add", ".")
			w.git(dir, "commit", "-qm", "Add files", "--allow-empty")
		},
	}
}
