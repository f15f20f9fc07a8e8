package patch

import (
	"cmp"
	"errors"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
)

var (
	hunkHeader = regexp.MustCompile(`^@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,\d+)? @@`)
	gitHeader  = regexp.MustCompile(`^diff --git ("?a/.+) ("?b/.+)$`)
	gitDetail  = regexp.MustCompile(`^(new file mode|new mode|deleted file mode|rename from|rename to|copy from|Binary files|GIT binary) (.*)`)
	gitModes   = map[string]fs.FileMode{"100644": 0o644, "100755": 0o755}
)

// number takes the position from a unified hunk header, and reports whether the line is one.
func (h *Hunk) number(header string) bool {
	match := hunkHeader.FindStringSubmatch(header)
	if match == nil {
		return false
	}
	h.start, _ = strconv.Atoi(match[1]) // nine digits always fit
	if h.numbered = true; match[2] != "0" {
		h.start = max(h.start-1, 0)
	}
	return true
}

func parseUnified(lines []string) ([]File, error) {
	var files []File
	// unnamed is set between a "diff --git" line and its first hunk.
	unnamed := false
	for i := 0; i < len(lines); i++ {
		line, last := lines[i], len(files)-1
		switch {
		case strings.HasPrefix(line, "diff --git "):
			var file File
			if names := gitHeader.FindStringSubmatch(line); names != nil {
				file.From, file.To = paths(names[1], names[2])
			}
			files, unnamed = append(files, file), true
		case namesFile(lines[i:]):
			if !unnamed {
				files, last = append(files, File{}), last+1
			}
			files[last].From, files[last].To = paths(line[4:], lines[i+1][4:])
			// Without git's header, two names mean an original and its edited copy.
			if f := &files[last]; !unnamed && f.From != "" && f.To != "" {
				f.From = f.To
			}
			i, unnamed = i+1, false
		case last < 0: // words before the first file
		case strings.HasPrefix(line, "@@"):
			var hunk Hunk
			hunk.number(line)
			for i+1 < len(lines) && !namesFile(lines[i+1:]) && hunk.add(lines[i+1]) {
				i++
			}
			for end := i; lines[end] == ""; end-- {
				hunk.lines = hunk.lines[:len(hunk.lines)-1]
			}
			files[last].Hunks = append(files[last].Hunks, hunk)
		case unnamed:
			if err := files[last].addGitDetail(line); err != nil {
				return nil, err
			}
		case !strings.HasPrefix(line, "diff ") && !strings.HasPrefix(line, "```") && line != "":
			return nil, strayLine(line)
		}
	}
	return files, nil
}

// namesFile tells a file header from a removed line that begins with two dashes.
func namesFile(lines []string) bool {
	return len(lines) > 2 && strings.HasPrefix(lines[0], "--- ") && strings.HasPrefix(lines[1], "+++ ") && strings.HasPrefix(lines[2], "@@")
}

func (f *File) addGitDetail(line string) error {
	detail := gitDetail.FindStringSubmatch(line)
	if detail == nil {
		return nil
	}
	switch detail[1] {
	case "new file mode", "new mode":
		if f.Mode = gitModes[detail[2]]; f.Mode == 0 {
			return errors.New("a patch cannot make links or submodules")
		} else if detail[1] == "new file mode" {
			f.From = ""
		}
	case "deleted file mode":
		f.To = ""
	case "rename from":
		f.From = path(detail[2])
	case "rename to":
		f.To = path(detail[2])
	default:
		return errors.New("a patch cannot copy files or change binary ones")
	}
	return nil
}

// paths strips git's a/ and b/ only when both sides have them.
func paths(from, to string) (string, string) {
	from, to = path(from), path(to)
	if strings.HasPrefix(cmp.Or(from, "a/"), "a/") && strings.HasPrefix(cmp.Or(to, "b/"), "b/") {
		return strings.TrimPrefix(from, "a/"), strings.TrimPrefix(to, "b/")
	}
	return from, to
}

func path(field string) string {
	name, _, _ := strings.Cut(field, "\t")
	if name = strings.TrimSpace(name); name == "/dev/null" {
		return ""
	} else if unquoted, err := strconv.Unquote(name); err == nil {
		return unquoted
	}
	return name
}
