package patch

import (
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

// readHeader takes the hunk's position from a header such as "@@ -12,3 +12,4 @@", and reports whether the line is one.
func (h *Hunk) readHeader(header string) bool {
	match := hunkHeader.FindStringSubmatch(header)
	if match == nil {
		return false
	}
	h.start, _ = strconv.Atoi(match[1]) // The pattern allows nine digits, which always fit.
	h.numbered = true
	// A header counts from 1, except that with no old lines it names the line after which to insert.
	if match[2] != "0" {
		h.start = max(h.start-1, 0)
	}
	return true
}

// parseUnified parses a unified diff, with or without git's extended headers.
func parseUnified(lines []string) ([]File, error) {
	var files []File
	// inGitHeader is set from a "diff --git" line until that file's --- and +++ lines.
	inGitHeader := false
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		last := len(files) - 1
		switch {
		case strings.HasPrefix(line, "diff --git "):
			var file File
			if names := gitHeader.FindStringSubmatch(line); names != nil {
				file.From, file.To = parsePaths(names[1], names[2])
			}
			files = append(files, file)
			inGitHeader = true
		case startsFileHeader(lines[i:]):
			if !inGitHeader {
				files = append(files, File{})
				last++
			}
			files[last].From, files[last].To = parsePaths(line[4:], lines[i+1][4:])
			// Without git's header, two different names are those of an original and its edited copy, and not a rename.
			if f := &files[last]; !inGitHeader && f.From != "" && f.To != "" {
				f.From = f.To
			}
			i++
			inGitHeader = false
		case last < 0:
			// Text before the first file is ignored.
		case strings.HasPrefix(line, "@@"):
			var hunk Hunk
			hunk.readHeader(line)
			for i+1 < len(lines) && !startsFileHeader(lines[i+1:]) && hunk.add(lines[i+1]) {
				i++
			}
			// Empty lines at the end are a gap between hunks, and not context.
			for end := i; lines[end] == ""; end-- {
				hunk.lines = hunk.lines[:len(hunk.lines)-1]
			}
			files[last].Hunks = append(files[last].Hunks, hunk)
		case inGitHeader:
			if err := files[last].addGitDetail(line); err != nil {
				return nil, err
			}
		case !strings.HasPrefix(line, "diff ") && !strings.HasPrefix(line, "```") && line != "":
			return nil, strayLine(line)
		}
	}
	return files, nil
}

// startsFileHeader reports whether the lines start with ---, +++ and @@.
// The first alone could also be the removal of a line that begins with two dashes.
func startsFileHeader(lines []string) bool {
	return len(lines) > 2 && strings.HasPrefix(lines[0], "--- ") && strings.HasPrefix(lines[1], "+++ ") && strings.HasPrefix(lines[2], "@@")
}

// addGitDetail applies one of git's extended header lines, such as "rename from". It ignores those that do not matter here.
func (f *File) addGitDetail(line string) error {
	detail := gitDetail.FindStringSubmatch(line)
	if detail == nil {
		return nil
	}
	switch detail[1] {
	case "new file mode", "new mode":
		f.Mode = gitModes[detail[2]]
		if f.Mode == 0 {
			return errors.New("a patch cannot make links or submodules")
		}
		if detail[1] == "new file mode" {
			f.From = ""
		}
	case "deleted file mode":
		f.To = ""
	case "rename from":
		f.From = parsePath(detail[2])
	case "rename to":
		f.To = parsePath(detail[2])
	default:
		return errors.New("a patch cannot copy files or change binary ones")
	}
	return nil
}

// parsePaths parses the two names of a file. It strips git's a/ and b/ only if every side that exists has its prefix.
func parsePaths(fromField, toField string) (from, to string) {
	from = parsePath(fromField)
	to = parsePath(toField)
	fromPrefixed := from == "" || strings.HasPrefix(from, "a/")
	toPrefixed := to == "" || strings.HasPrefix(to, "b/")
	if fromPrefixed && toPrefixed {
		return strings.TrimPrefix(from, "a/"), strings.TrimPrefix(to, "b/")
	}
	return from, to
}

// parsePath returns a file's name without quotes or a timestamp, and "" for /dev/null.
func parsePath(field string) string {
	name, _, _ := strings.Cut(field, "\t")
	name = strings.TrimSpace(name)
	if name == "/dev/null" {
		return ""
	}
	if unquoted, err := strconv.Unquote(name); err == nil {
		return unquoted
	}
	return name
}
