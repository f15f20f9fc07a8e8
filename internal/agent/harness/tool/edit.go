package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/agent/harness/patch"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (w *workspace) writeTool() Tool {
	return define("write",
		"Create a file, with any missing folders, or replace all of one. A replaced file keeps its mode, BOM and CRLF endings. "+
			"To change part of a file, prefer edit.",
		parameters{
			"path":    required("Absolute, or relative to the working directory."),
			"content": required("The whole new content."),
		},
		func(args struct{ Path, Content string }) (Job, error) {
			return w.changeJob(args.Path, func(old content) (string, string, error) {
				text := styledLike(old.text, args.Content)
				return text, fmt.Sprintf("Wrote %d bytes to %s.", len(text), args.Path), nil
			}), nil
		})
}

type editArgs struct {
	Path       string
	Old        string `json:"old_string"`
	New        string `json:"new_string"`
	ReplaceAll bool   `json:"replace_all"`
}

func (w *workspace) editTool() Tool {
	return define("edit",
		"Replace exact text in a file. old_string must match once, indentation included, and without the line numbers that read adds. "+
			"Add surrounding lines to make it unique. Line endings need no care.",
		parameters{
			"path":        required("Absolute, or relative to the working directory."),
			"old_string":  required("The text to replace."),
			"new_string":  required("What to put in its place."),
			"replace_all": optional("boolean", "Replace every match."),
		},
		func(args editArgs) (Job, error) {
			if args.Old, args.New = plain(args.Old), plain(args.New); args.Old == "" {
				return Job{}, errors.New("old_string is empty; use write to create a file")
			} else if args.Old == args.New {
				return Job{}, errors.New("old_string and new_string are the same")
			}
			return w.changeJob(args.Path, args.apply), nil
		})
}

// changeJob replaces one file's text with what change makes of it.
func (w *workspace) changeJob(path string, change func(old content) (text, report string, err error)) Job {
	return textJob(w.action(run.ActionWrite, path), func(context.Context) (string, error) {
		p, err := w.locate(path)
		if err != nil {
			return "", err
		}
		file, err := p.load()
		if err != nil {
			return "", err
		}
		text, report, err := change(file)
		if err = cmp.Or(err, checkEncoding(file.text, text)); err != nil {
			return "", err
		}
		file.text = text
		return report, p.save(file)
	})
}

// apply matches in the plain text, and leaves every byte outside the matches as it was saved.
func (args editArgs) apply(file content) (text, report string, err error) {
	seen := plain(file.text)
	// The model cannot see that the last line has no ending.
	if last, ok := strings.CutSuffix(args.Old, "\n"); ok && last != "" && strings.HasSuffix(seen, last) && !strings.Contains(seen, args.Old) {
		args.Old, args.New, args.ReplaceAll = last, strings.TrimSuffix(args.New, "\n"), false
	}
	count := strings.Count(seen, args.Old)
	switch {
	case !file.exists:
		return "", "", fmt.Errorf("%s does not exist; use write to create it", args.Path)
	case count == 0 && !utf8.ValidString(seen):
		return "", "", fmt.Errorf("old_string is not in %s, which is not UTF-8: only its ASCII text can be matched", args.Path)
	case count == 0:
		return "", "", fmt.Errorf("old_string is not in %s; read the file again and copy the text exactly, "+
			"or match less of it, in case it has characters that you cannot see", args.Path)
	case !args.ReplaceAll && strings.Index(seen, args.Old) != strings.LastIndex(seen, args.Old):
		return "", "", fmt.Errorf("old_string matches %d times in %s; add surrounding lines, or set replace_all", max(count, 2), args.Path)
	}
	mark, ending := styleOf(file.text)
	text = mark + replaceMatches(file.text[len(mark):], strings.Split(seen, args.Old), args, ending)
	return text, fmt.Sprintf("Replaced %d match(es) in %s.", count, args.Path), nil
}

// replaceMatches edits the saved text. Between holds its plain text before, between and after the matches.
func replaceMatches(saved string, between []string, args editArgs, ending string) string {
	// take cuts from the saved text what stands for n bytes of the plain text.
	take := func(n int) (taken string) {
		end := 0
		for ; n > 0; n, end = n-1, end+1 {
			if strings.HasPrefix(saved[end:], "\r\n") {
				end++
			}
		}
		taken, saved = saved[:end], saved[end:]
		return taken
	}
	var out strings.Builder
	out.WriteString(take(len(between[0])))
	// A change runs from a match to the end of its last line, which may hold further matches.
	var before, after strings.Builder
	for i, rest := range between[1:] {
		lineEnd := strings.IndexByte(rest, '\n') + 1
		more := lineEnd == 0 && i < len(between)-2
		if lineEnd == 0 {
			lineEnd = len(rest)
		}
		before.WriteString(take(len(args.Old) + lineEnd))
		after.WriteString(args.New + rest[:lineEnd])
		if more {
			continue
		}
		out.WriteString(patch.KeepEndings(before.String(), after.String(), ending))
		out.WriteString(take(len(rest) - lineEnd))
		before.Reset()
		after.Reset()
	}
	return out.String()
}
