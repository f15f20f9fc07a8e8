package patch

import (
	"errors"
	"strings"
)

// beginPatch is the first line of the envelope format, which OpenAI's models are trained to write.
const beginPatch = "*** Begin Patch"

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
			}
			if strings.TrimSpace(line) != "" {
				return nil, strayLine(line)
			}
		}
	}
	return nil, errors.New(`the patch does not end with "*** End Patch"`)
}

// addEnvelopeLine adds a line to the file's section of the patch, and reports whether it belongs there.
func (f *File) addEnvelopeLine(line string) bool {
	if to, ok := strings.CutPrefix(line, "*** Move to:"); ok {
		f.To = strings.TrimSpace(to)
		return f.From != "" && f.To != ""
	}
	deleted := f.To == ""
	leadingGap := line == "" && len(f.Hunks) == 0
	if deleted || leadingGap {
		return false
	}
	header := strings.HasPrefix(line, "@@")
	// A header starts a new hunk, unless it directly follows another header.
	if n := len(f.Hunks); n == 0 || (header && len(f.Hunks[n-1].lines) > 0) {
		f.Hunks = append(f.Hunks, Hunk{})
	}
	hunk := &f.Hunks[len(f.Hunks)-1]
	switch {
	case header:
		numbered := hunk.readHeader(line)
		anchor := strings.TrimSpace(line[2:])
		if !numbered && anchor != "" && anchor != "@@" {
			hunk.anchors = append(hunk.anchors, anchor)
		}
	case strings.TrimRight(line, " \t") == "*** End of File":
		hunk.atEnd = true
	default:
		return hunk.add(line)
	}
	return true
}

// trimGaps drops the blank lines between files. Inside a new file, a blank line that lacks its "+" still counts as content.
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
