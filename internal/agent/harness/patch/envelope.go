package patch

import (
	"errors"
	"strings"
)

const begin = "*** Begin Patch"

// parseEnvelope reads the lines that follow "*** Begin Patch".
func parseEnvelope(lines []string) ([]File, error) {
	var files []File
	for _, line := range lines {
		directive, path, _ := strings.Cut(strings.TrimRight(line, " \t"), ":")
		path = strings.TrimSpace(path)
		switch directive {
		case "*** End Patch":
			return trimGaps(files), nil
		case "*** Add File":
			files = append(files, File{To: path})
		case "*** Delete File":
			files = append(files, File{From: path})
		case "*** Update File":
			files = append(files, File{From: path, To: path})
		default:
			if len(files) > 0 && files[len(files)-1].addEnvelopeLine(line) {
				continue
			} else if strings.TrimSpace(line) != "" {
				return nil, strayLine(line)
			}
		}
	}
	return nil, errors.New(`the patch does not end with "*** End Patch"`)
}

func (f *File) addEnvelopeLine(line string) bool {
	if to, ok := strings.CutPrefix(line, "*** Move to:"); ok {
		f.To = strings.TrimSpace(to)
		return f.From != "" && f.To != ""
	}
	if f.To == "" || line == "" && len(f.Hunks) == 0 {
		return false
	}
	header := strings.HasPrefix(line, "@@")
	if n := len(f.Hunks); n == 0 || header && len(f.Hunks[n-1].lines) > 0 {
		f.Hunks = append(f.Hunks, Hunk{})
	}
	hunk := &f.Hunks[len(f.Hunks)-1]
	switch {
	case header:
		if anchor := strings.TrimSpace(line[2:]); !hunk.number(line) && anchor != "" && anchor != "@@" {
			hunk.anchors = append(hunk.anchors, anchor)
		}
	case strings.TrimRight(line, " \t") == "*** End of File":
		hunk.atEnd = true
	default:
		return hunk.add(line)
	}
	return true
}

// trimGaps drops the blank lines between files. Inside a new file, one that lost its plus is still content.
func trimGaps(files []File) []File {
	for _, f := range files {
		if n := len(f.Hunks); n > 0 && (f.From == "" || !f.Hunks[n-1].atEnd) {
			f.Hunks[n-1].trim()
		}
		for _, hunk := range f.Hunks {
			for i, line := range hunk.lines {
				if f.From == "" && line == " " {
					hunk.lines[i] = "+"
				}
			}
		}
	}
	return files
}
