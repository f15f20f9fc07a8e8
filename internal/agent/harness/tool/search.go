package tool

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/sahilm/fuzzy"

	"github.com/dispatch/dispatch/internal/core/run"
)

// These limit the results of search, find and search_files, and the length of a matched line.
const (
	maxMatches     = 200
	maxFound       = 500
	maxRanked      = 30
	maxMatchedLine = 400
)

var folderParameter = optional("string", "The folder to look in. Default: the working directory.")

// listing collects the lines of a result, up to a limited number and size.
type listing struct {
	text strings.Builder
	// room is how many more lines may be added.
	room int
	// overflowing is set once a line did not fit.
	overflowing bool
}

// add appends a line, and reports whether it fit.
func (l *listing) add(line string) bool {
	if l.room == 0 || l.text.Len() > maxListingBytes {
		l.overflowing = true
		return false
	}
	l.room--
	l.text.WriteString(line + "\n")
	return true
}

func (l *listing) String() string {
	if l.overflowing {
		return l.text.String() + "[There are more: narrow the pattern or the path.]"
	}
	if l.text.Len() == 0 {
		return "No matches."
	}
	return l.text.String()
}

// globFilter returns a function that reports whether a file matches a glob. A glob without a slash is matched
// against the file's name. An absolute one is matched against its whole path, and any other against its path
// from either the folder or the working directory. An empty glob matches everything.
func (w *workspace) globFilter(glob, folder string) (func(location) bool, error) {
	if !doublestar.ValidatePattern(glob) {
		return nil, fmt.Errorf("%q is not a valid glob", glob)
	}
	if !strings.Contains(glob, "/") {
		return func(loc location) bool {
			return glob == "" || doublestar.MatchUnvalidated(glob, filepath.Base(loc.name))
		}, nil
	}
	glob = path.Clean(glob)
	base := filepath.ToSlash(realPath(w.abs(folder))) + "/"
	return func(loc location) bool {
		full := filepath.ToSlash(filepath.Join(loc.root.Name(), loc.name))
		if path.IsAbs(glob) {
			return doublestar.MatchUnvalidated(glob, full)
		}
		return doublestar.MatchUnvalidated(glob, strings.TrimPrefix(full, base)) || doublestar.MatchUnvalidated(glob, w.displayPath(loc))
	}, nil
}

type searchArgs struct {
	Pattern, Path, Glob string
	IgnoreCase          bool `json:"ignore_case"`
}

func (w *workspace) searchTool() Tool {
	return define("search",
		"Search the contents of files, line by line, and list path:line:text. Skips binary files and what git ignores.",
		parameters{
			"pattern":     required("A regular expression, in RE2 syntax."),
			"path":        optional("string", "The file or folder to search. Default: the working directory."),
			"glob":        optional("string", "Search only files that match, such as *.go or src/**/*.{ts,tsx}."),
			"ignore_case": optional("boolean", "Match letters of either case."),
		},
		func(args searchArgs) (Job, error) {
			if args.IgnoreCase {
				args.Pattern = "(?i)" + args.Pattern
			}
			pattern, err := regexp.Compile(args.Pattern)
			wanted, globErr := w.globFilter(args.Glob, args.Path)
			if err := errors.Join(err, globErr); err != nil {
				return Job{}, err
			}
			return textJob(w.action(run.ActionRead, args.Path), func(ctx context.Context) (string, error) {
				found := listing{room: maxMatches}
				reader := bufio.NewReaderSize(nil, 64<<10)
				err := w.walk(ctx, args.Path, func(loc location, isLink bool) bool {
					if !isLink && wanted(loc) && w.rules.MayRead(filepath.Join(loc.root.Name(), loc.name)) {
						w.searchFile(loc, pattern, reader, &found)
					}
					return !found.overflowing
				})
				return found.String(), err
			}), nil
		})
}

// searchFile adds a file's matching lines to found. It skips a file that is binary or cannot be read.
// The reader is only a buffer, which is reused from file to file.
func (w *workspace) searchFile(loc location, pattern *regexp.Regexp, reader *bufio.Reader, found *listing) {
	file, _, err := loc.open()
	if err != nil {
		return
	}
	defer file.Close()
	reader.Reset(file)
	if head, _ := reader.Peek(sniffBytes); isBinary(head) {
		return
	}
	number := 0
	for line, err := range lines(reader) {
		number++
		if err != nil {
			return
		}
		if !pattern.Match(line) {
			continue
		}
		match := fmt.Sprintf("%s:%d:%s", w.displayPath(loc), number, shorten(line, maxMatchedLine))
		if !found.add(match) {
			return
		}
	}
}

func (w *workspace) findTool() Tool {
	return define("find", "List the files that match a glob. Skips what git ignores.",
		parameters{
			"pattern": required("A glob such as cmd/**/*.go. Without a slash, it matches file names at any depth."),
			"path":    folderParameter,
		},
		func(args struct{ Pattern, Path string }) (Job, error) {
			wanted, err := w.globFilter(args.Pattern, args.Path)
			if err != nil {
				return Job{}, err
			}
			return textJob(w.action(run.ActionRead, args.Path), func(ctx context.Context) (string, error) {
				found := listing{room: maxFound}
				err := w.walk(ctx, args.Path, func(loc location, _ bool) bool {
					if !wanted(loc) {
						return true
					}
					return found.add(w.displayPath(loc))
				})
				return found.String(), err
			}), nil
		})
}

func (w *workspace) searchFilesTool() Tool {
	return define("search_files", "Find files by a rough name, best match first. Use it when you do not know the exact path.",
		parameters{
			"query": required("Letters that appear in the path in this order, such as usrctrl for user_controller.go."),
			"path":  folderParameter,
		},
		func(args struct{ Query, Path string }) (Job, error) {
			query := strings.Join(strings.Fields(args.Query), "")
			if query == "" {
				return Job{}, errors.New("the query is empty")
			}
			return textJob(w.action(run.ActionRead, args.Path), func(ctx context.Context) (string, error) {
				var names []string
				err := w.walk(ctx, args.Path, func(loc location, _ bool) bool {
					names = append(names, w.displayPath(loc))
					return true
				})
				found := listing{room: maxRanked}
				for _, match := range fuzzy.Find(query, names) {
					found.add(match.Str)
				}
				return found.String(), err
			}), nil
		})
}
