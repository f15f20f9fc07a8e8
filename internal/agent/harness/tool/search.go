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

const (
	maxMatches     = 200
	maxFound       = 500
	maxRanked      = 30
	maxMatchedLine = 400
)

var folderParameter = optional("string", "The folder to look in. Default: the working directory.")

// listing is a bounded list of findings.
type listing struct {
	text        strings.Builder
	room        int
	overflowing bool
}

// add reports whether there was room.
func (l *listing) add(line string) bool {
	if l.overflowing = l.room == 0 || l.text.Len() > maxListingBytes; !l.overflowing {
		l.room--
		l.text.WriteString(line + "\n")
	}
	return !l.overflowing
}

func (l *listing) String() string {
	if l.overflowing {
		return l.text.String() + "[There are more: narrow the pattern or the path.]"
	} else if l.text.Len() == 0 {
		return "No matches."
	}
	return l.text.String()
}

// globFilter matches a glob with no slash against file names, and any other against paths
// from the folder, from the working directory, or from the top if it is absolute.
func (w *workspace) globFilter(glob, folder string) (func(place) bool, error) {
	if !doublestar.ValidatePattern(glob) {
		return nil, fmt.Errorf("%q is not a valid glob", glob)
	}
	if !strings.Contains(glob, "/") {
		return func(p place) bool { return glob == "" || doublestar.MatchUnvalidated(glob, filepath.Base(p.name)) }, nil
	}
	glob, base := path.Clean(glob), filepath.ToSlash(realPath(w.abs(folder)))+"/"
	return func(p place) bool {
		full := filepath.ToSlash(filepath.Join(p.root.Name(), p.name))
		if path.IsAbs(glob) {
			return doublestar.MatchUnvalidated(glob, full)
		}
		return doublestar.MatchUnvalidated(glob, strings.TrimPrefix(full, base)) || doublestar.MatchUnvalidated(glob, w.shown(p))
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
			return textJob(w.action(run.ActionRead, args.Path), func(ctx context.Context) (string, error) {
				found, reader := listing{room: maxMatches}, bufio.NewReaderSize(nil, 64<<10)
				err := w.walk(ctx, args.Path, func(p place, isLink bool) bool {
					if !isLink && wanted(p) {
						w.searchFile(p, pattern, reader, &found)
					}
					return !found.overflowing
				})
				return found.String(), err
			}), errors.Join(err, globErr)
		})
}

// searchFile passes over a file that is binary or cannot be read.
func (w *workspace) searchFile(p place, pattern *regexp.Regexp, reader *bufio.Reader, found *listing) {
	file, _, err := p.open()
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
		if err != nil || pattern.Match(line) && !found.add(fmt.Sprintf("%s:%d:%s", w.shown(p), number, shorten(line, maxMatchedLine))) {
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
			return textJob(w.action(run.ActionRead, args.Path), func(ctx context.Context) (string, error) {
				found := listing{room: maxFound}
				err := w.walk(ctx, args.Path, func(p place, _ bool) bool { return !wanted(p) || found.add(w.shown(p)) })
				return found.String(), err
			}), err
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
				err := w.walk(ctx, args.Path, func(p place, _ bool) bool {
					names = append(names, w.shown(p))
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
