package cli

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"
)

// runRefused runs a command line in an empty folder, against a server that refuses every request.
// It returns the exit status and what was printed to stderr.
func runRefused(t *testing.T, words ...string) (int, string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": "refused"}`, http.StatusBadRequest)
	}))
	defer server.Close()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("taken", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	env := map[string]string{"DISPATCH_URL": server.URL, "DISPATCH_TOKEN": "token", "DISPATCH_HOME": t.TempDir()}
	var stdout, stderr bytes.Buffer
	system := System{In: strings.NewReader(""), Out: &stdout, Err: &stderr, Getenv: func(name string) string { return env[name] }}
	status := Main(t.Context(), append([]string{"dispatch"}, words...), system)
	return status, stderr.String()
}

func TestEveryExampleParses(t *testing.T) {
	// The words of dispatch end at a redirection, or at the end of a substitution.
	arguments := regexp.MustCompile(`dispatch ([^<>)]*)`)
	for path, lines := range examples {
		if owner, _, err := commandTree().Find(strings.Fields(path)[1:]); err != nil || owner.CommandPath() != path {
			t.Errorf("there are examples for `%s`, which is no command", path)
		}
		for _, line := range lines {
			if err := parseCommandLine(arguments.FindStringSubmatch(line)[1]); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}

// parseCommandLine reads the words after "dispatch" as the CLI would, and runs nothing.
func parseCommandLine(line string) error {
	words, err := shell.Fields(line, func(string) string { return "" })
	if err != nil {
		return err
	}
	cmd, rest, err := commandTree().Find(words)
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

func TestEveryCommandWithArgumentsHasAnExample(t *testing.T) {
	for _, cmd := range commandTree().Commands() {
		if cmd.Example == "" && (cmd.Use != cmd.Name() || cmd.HasSubCommands()) {
			t.Errorf("examples lacks `%s`", cmd.CommandPath())
		}
	}
}

func TestOptionalArgumentsCanBeLeftOut(t *testing.T) {
	for _, cmd := range allCommands(commandTree()) {
		required, _, hasOptional := strings.Cut(cmd.Use, "[")
		if !hasOptional {
			continue
		}
		words := strings.Fields(cmd.Parent().CommandPath() + " " + required)[1:]
		if status, stderr := runRefused(t, words...); status == 0 || !strings.Contains(stderr, "dispatch: ") {
			t.Errorf("%q exits with %d, and prints %q", words, status, stderr)
		}
	}
}

func TestBadFlagValuesAreExplained(t *testing.T) {
	for line, want := range map[string]string{
		"ls -n many":                       `--limit cannot be "many": give a whole number`,
		"ls -n 99999999999999999999":       "that number is too large",
		"ls --json=perhaps":                "give the flag by itself",
		"run --forward http task":          `--forward cannot be "http": give a whole number`,
		"goal resume 1 --budget $5":        "give a number, such as 2.5",
		"run --budget 0 task":              "give a number of dollars above 0",
		"record 1f0c2d9a -o taken":         "taken exists already",
		"record 1f0c2d9a -o taken --force": "refused",
	} {
		status, stderr := runRefused(t, strings.Fields(line)...)
		if status != int(exitUsage) || !strings.Contains(stderr, want) {
			t.Errorf("%s exits with %d and prints %q, want %q", line, status, stderr, want)
		}
	}
}
