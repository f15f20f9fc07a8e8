package cli

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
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

func TestTheManualShowsOnlyCommandsAndFlagsThatExist(t *testing.T) {
	getenv := func(string) string { return "" }
	root := (&app{System: System{Getenv: getenv}, stdout: newScreen(io.Discard, getenv), stderr: newScreen(io.Discard, getenv)}).root()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	shown, quoted := regexp.MustCompile("(?m)(?:^ *|`|\\| |\\$\\()dispatch ([a-z-][^`#|)\n]*)"), regexp.MustCompile(`"[^"]*"|'[^']*'`)
	checked := 0
	for path, text := range manual(t) {
		for _, match := range shown.FindAllStringSubmatch(text, -1) {
			words := strings.Fields(quoted.ReplaceAllString(match[1], "TEXT"))
			command, _, err := root.Find(words)
			if checked++; err != nil {
				t.Errorf("%s shows `dispatch %s`: %v", path, match[1], err)
				continue
			}
			command.InitDefaultHelpFlag()
			for _, word := range words {
				name, isFlag := strings.CutPrefix(strings.Trim(word, "[]"), "--")
				if name, _, _ = strings.Cut(name, "="); isFlag && name != "" && command.Flag(name) == nil {
					t.Errorf("%s shows `dispatch %s`, which has no --%s", path, match[1], name)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no command was found")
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
