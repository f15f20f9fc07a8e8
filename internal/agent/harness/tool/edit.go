package tool

import (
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
			return w.changeJob(args.Path, func(old fileState) (string, string, error) {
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
			args.Old = normalize(args.Old)
			args.New = normalize(args.New)
			if args.Old == "" {
				return Job{}, errors.New("old_string is empty; use write to create a file")
			}
			if args.Old == args.New {
				return Job{}, errors.New("old_string and new_string are the same")
			}
			return w.changeJob(args.Path, args.apply), nil
		})
}

// changeJob builds a Job that loads one file, passes it to change, and saves the text that change returns.
// The report is the job's result.
func (w *workspace) changeJob(path string, change func(old fileState) (text, report string, err error)) Job {
	return textJob(w.action(run.ActionWrite, path), func(context.Context) (string, error) {
		loc, err := w.locate(path)
		if err != nil {
			return "", err
		}
		file, err := loc.load()
		if err != nil {
			return "", err
		}
		text, report, err := change(file)
		if err != nil {
			return "", err
		}
		if err := checkEncoding(file.text, text); err != nil {
			return "", err
		}
		file.text = text
		return report, loc.save(file)
	})
}

// apply makes the edit. It looks for matches in the normalized text, which is what the model
// has seen, but keeps every byte outside the matches as it is in the file.
func (args editArgs) apply(file fileState) (text, report string, err error) {
	normalized := normalize(file.text)
	// The model cannot tell that a file's last line has no line ending, so it may include one in old_string.
	last, hasEnding := strings.CutSuffix(args.Old, "\n")
	matchesLastLine := hasEnding && last != "" && strings.HasSuffix(normalized, last)
	if matchesLastLine && !strings.Contains(normalized, args.Old) {
		args.Old = last
		args.New = strings.TrimSuffix(args.New, "\n")
		args.ReplaceAll = false
	}
	count := strings.Count(normalized, args.Old)
	switch {
	case !file.exists:
		return "", "", fmt.Errorf("%s does not exist; use write to create it", args.Path)
	case count == 0 && !utf8.ValidString(normalized):
		return "", "", fmt.Errorf("old_string is not in %s, which is not UTF-8: only its ASCII text can be matched", args.Path)
	case count == 0:
		return "", "", fmt.Errorf("old_string is not in %s; read the file again and copy the text exactly, "+
			"or match less of it, in case it has characters that you cannot see", args.Path)
	case !args.ReplaceAll && strings.Index(normalized, args.Old) != strings.LastIndex(normalized, args.Old):
		// Overlapping matches are ambiguous too, although Count sees only one.
		return "", "", fmt.Errorf("old_string matches %d times in %s; add surrounding lines, or set replace_all", max(count, 2), args.Path)
	}
	byteOrderMark, ending := styleOf(file.text)
	text = byteOrderMark + replaceMatches(file.text[len(byteOrderMark):], strings.Split(normalized, args.Old), args, ending)
	return text, fmt.Sprintf("Replaced %d match(es) in %s.", count, args.Path), nil
}

// replaceMatches replaces the matches in a file's saved text, which may have CRLF endings. The slice between
// holds the normalized text before, between and after the matches. New lines get the given ending.
func replaceMatches(saved string, between []string, args editArgs, ending string) string {
	// take removes and returns the start of saved that corresponds to n bytes of normalized text.
	take := func(n int) (taken string) {
		end := 0
		for range n {
			if strings.HasPrefix(saved[end:], "\r\n") {
				end++
			}
			end++
		}
		taken = saved[:end]
		saved = saved[end:]
		return taken
	}
	var out strings.Builder
	out.WriteString(take(len(between[0])))
	// Line endings are restored for whole lines. So before and after collect the old and new text
	// from a match to the end of its last line, which may hold further matches.
	var before, after strings.Builder
	for i, rest := range between[1:] {
		lineEnd := strings.IndexByte(rest, '\n') + 1
		anotherOnLine := lineEnd == 0 && i < len(between)-2
		if lineEnd == 0 {
			lineEnd = len(rest)
		}
		before.WriteString(take(len(args.Old) + lineEnd))
		after.WriteString(args.New + rest[:lineEnd])
		if anotherOnLine {
			continue
		}
		out.WriteString(patch.KeepEndings(before.String(), after.String(), ending))
		out.WriteString(take(len(rest) - lineEnd))
		before.Reset()
		after.Reset()
	}
	return out.String()
}
