package tool

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/picture"
)

const (
	defaultReadLines = 2000
	maxShownLine     = 2000
	// maxLineBytes is how much of one line is read or searched.
	maxLineBytes = 1 << 20
	// sniffBytes is how much of a file is examined to tell text from an image or other binary data.
	sniffBytes = 8 << 10
)

type readArgs struct {
	Path          string
	Offset, Limit int
}

func (w *workspace) readTool() Tool {
	return define("read",
		"Read a text file with line numbers, view an image (PNG, JPEG, GIF, WebP), or list a folder. "+
			"Long files come in pages, and the result says where the next begins. Read a file before you change it.",
		parameters{
			"path":   required("Absolute, or relative to the working directory."),
			"offset": optional("integer", "The first line to show, counted from 1."),
			"limit":  optional("integer", "How many lines to show. Default 2000."),
		},
		func(args readArgs) (Job, error) {
			if args.Offset < 0 || args.Limit < 0 {
				return Job{}, errors.New("offset and limit must not be negative")
			}
			args.Offset = max(args.Offset, 1)
			args.Limit = cmp.Or(args.Limit, defaultReadLines)
			return Job{Action: w.action(run.ActionRead, args.Path), Run: func(context.Context, Caller) (chat.Result, error) {
				return w.read(args)
			}}, nil
		})
}

func (w *workspace) read(args readArgs) (chat.Result, error) {
	if file, info, found, err := w.openReadable(args.Path); found {
		if err != nil {
			return chat.Result{}, err
		}
		return readOpen(file, info, args)
	}

	locations, err := w.expand(args.Path)
	if err != nil {
		return chat.Result{}, err
	}
	if _, err := w.locate(args.Path); err != nil {
		// The path is the folder that holds the worktrees, so list those.
		var names []string
		for _, loc := range locations {
			names = append(names, w.displayPath(loc)+"/")
		}
		return chat.Result{Text: strings.Join(names, "\n")}, nil
	}
	file, info, err := locations[0].open()
	if err != nil {
		return chat.Result{}, err
	}
	return readOpen(file, info, args)
}

// readOpen shows a file or a folder, and closes it.
func readOpen(file *os.File, info fs.FileInfo, args readArgs) (chat.Result, error) {
	defer file.Close()
	if info.IsDir() {
		return readFolder(file, args)
	}
	reader := bufio.NewReaderSize(file, sniffBytes)
	head, _ := reader.Peek(sniffBytes) // A read error is returned again by the next read.
	mediaType := http.DetectContentType(head)
	switch {
	case picture.IsImage(mediaType):
		return readImage(args.Path, mediaType, reader)
	case isBinary(head):
		return chat.Result{}, fmt.Errorf("%s is a binary file (%s, %d bytes); only text and images can be shown", args.Path, mediaType, info.Size())
	}
	return page(lines(reader), args, true)
}

func readFolder(folder *os.File, args readArgs) (chat.Result, error) {
	entries, err := sortedEntries(folder)
	if err != nil {
		return chat.Result{}, err
	}
	return page(func(yield func([]byte, error) bool) {
		for _, entry := range entries {
			name := []byte(entry.Name())
			if entry.IsDir() {
				name = append(name, '/')
			}
			if !yield(name, nil) {
				return
			}
		}
	}, args, false)
}

func sortedEntries(folder *os.File) ([]fs.DirEntry, error) {
	entries, err := folder.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// page formats the lines that the arguments select, and says where to continue if there are more.
func page(all iter.Seq2[[]byte, error], args readArgs, numbered bool) (chat.Result, error) {
	var out strings.Builder
	number := 0
	for line, err := range all {
		if err != nil {
			return chat.Result{}, err
		}
		number++
		if number < args.Offset {
			continue
		}
		if number-args.Offset >= args.Limit || out.Len() > maxListingBytes {
			fmt.Fprintf(&out, "[There is more: continue with offset %d.]", number)
			break
		}
		if numbered {
			fmt.Fprintf(&out, "%6d\t", number)
		}
		out.WriteString(shorten(line, maxShownLine) + "\n")
	}
	if number == 0 {
		return chat.Result{Text: "(empty)"}, nil
	}
	if number < args.Offset {
		return chat.Result{}, fmt.Errorf("offset %d is past the end: %s has %d lines", args.Offset, args.Path, number)
	}
	return chat.Result{Text: out.String()}, nil
}

// isBinary reports whether the start of a file has a NUL byte, which is git's test too.
func isBinary(head []byte) bool { return bytes.IndexByte(head, 0) >= 0 }

func shorten(line []byte, limit int) string {
	if len(line) <= limit {
		return string(line)
	}
	return strings.ToValidUTF8(string(line[:limit]), "") + " [… line cut]"
}

// lines yields each line without its ending, and the first without its BOM. It truncates a line
// at about maxLineBytes. The slice is valid only until the next iteration.
func lines(reader *bufio.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var line []byte
		prefix := bom
		for {
			part, more, err := reader.ReadLine()
			if errors.Is(err, io.EOF) && len(line) == 0 {
				return
			}
			if err != nil && !errors.Is(err, io.EOF) {
				yield(nil, err)
				return
			}
			if len(line) < maxLineBytes {
				line = append(line, part...)
			}
			if more {
				continue
			}
			if !yield(bytes.TrimPrefix(line, []byte(prefix)), nil) {
				return
			}
			line = line[:0]
			prefix = ""
		}
	}
}
