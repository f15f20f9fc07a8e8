package cli

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// manual is the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("../../docs/*.md")
	pages := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(text)
	}
	return pages
}

var (
	quotedText = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	plainWord  = regexp.MustCompile(`^[a-z]+$`)
)

// checkCommandLine returns an error unless the command and the long flags in the words after "dispatch" exist.
// It does not count the arguments, since a text often names a command without them.
func checkCommandLine(root *cobra.Command, line string) error {
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	words := strings.Fields(quotedText.ReplaceAllString(line, "TEXT"))
	command, rest, err := root.Find(words)
	if err != nil {
		return err
	}
	takesArguments := command.Use != command.Name()
	if command.HasSubCommands() && !takesArguments && len(rest) > 0 && plainWord.MatchString(rest[0]) {
		return fmt.Errorf("there is no subcommand %s", rest[0])
	}
	command.InitDefaultHelpFlag()
	for _, word := range words {
		name, isFlag := strings.CutPrefix(strings.Trim(word, "[],"), "--")
		name, _, _ = strings.Cut(name, "=")
		if isFlag && name != "" && command.Flag(name) == nil {
			return fmt.Errorf("there is no --%s", name)
		}
	}
	return nil
}

// checkCommandLines checks each command line that the pattern's first group finds in the texts.
func checkCommandLines(t *testing.T, texts map[string]string, pattern *regexp.Regexp) {
	t.Helper()
	root := commandTree()
	checked := 0
	for path, text := range texts {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			checked++
			if err := checkCommandLine(root, match[1]); err != nil {
				t.Errorf("%s shows `dispatch %s`: %v", path, match[1], err)
			}
		}
	}
	if checked == 0 {
		t.Error("no command was found")
	}
}

func TestTheManualShowsOnlyCommandsAndFlagsThatExist(t *testing.T) {
	checkCommandLines(t, manual(t), regexp.MustCompile("(?m)(?:^ *|^\\$ |`|\\| |\\$\\()dispatch ([a-z-][^`#|)\n]*)"))
}

// sources is the text of each Go and JavaScript file of the product below the folders, by its path.
func sources(t *testing.T, folders ...string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	read := func(path string, entry fs.DirEntry, err error) error {
		isSource := strings.HasSuffix(path, ".js") || (strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"))
		if err != nil || entry.IsDir() || !isSource {
			return err
		}
		text, err := os.ReadFile(path)
		texts[path] = string(text)
		return err
	}
	for _, folder := range folders {
		if err := filepath.WalkDir(filepath.Join("../..", folder), read); err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

func TestMessagesNameOnlyCommandsAndFlagsThatExist(t *testing.T) {
	product := sources(t, "activities", "cmd", "deploy/temporal", "internal", "starter", "worker", "workflows")
	// A command ends at a quote or an escape, or at a bracket that is not part of a verb such as %[1]s.
	checkCommandLines(t, product, regexp.MustCompile("`dispatch "+`([a-z](?:%\[|[^\x60"\\\n[])*)`))
	// The CLI's own hints start with the name under which it was called.
	checkCommandLines(t, sources(t, "internal/cli"), regexp.MustCompile("(?:`|Next: |, then )%(?:\\[1\\])?s ([a-z][^`\"\n]*)"))
}

func TestTheIndexListsEveryPage(t *testing.T) {
	pages := manual(t)
	for path := range pages {
		name := filepath.Base(path)
		if name != "README.md" && !strings.Contains(pages["../../docs/README.md"], "]("+name+")") {
			t.Errorf("docs/README.md has no link to %s", name)
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	link, heading, dropped := regexp.MustCompile(`\]\(([^):]+)\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for path, text := range manual(t) {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			_, err := os.Stat(target)
			page, _ := os.ReadFile(target)
			if err != nil || (anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(string(page), -1), func(h []string) bool {
				return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			})) {
				t.Errorf("%s links to %s, which is not there", path, match[1])
			}
		}
	}
}

func TestTheArchitecturePageNamesEveryPackage(t *testing.T) {
	page := manual(t)["../../docs/architecture.md"]
	_, rest, _ := strings.Cut(page, "below `internal`:")
	table, _, _ := strings.Cut(strings.TrimSpace(rest), "\n\n")
	var named, folders []string
	for _, match := range regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(table, -1) {
		named = append(named, match[1])
	}
	entries, _ := os.ReadDir("..")
	for _, entry := range entries {
		folders = append(folders, entry.Name())
	}
	if slices.Sort(named); !slices.Equal(named, folders) {
		t.Errorf("the page names %q,\nand internal holds %q", named, folders)
	}
	for _, file := range regexp.MustCompile(`(\w+/)+\w+\.go`).FindAllString(page, -1) {
		_, inside := os.Stat("../" + file)
		if _, beside := os.Stat("../../" + file); inside != nil && beside != nil {
			t.Errorf("the page names %s, which is not there", file)
		}
	}
}
