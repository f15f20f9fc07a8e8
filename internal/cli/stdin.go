package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/dispatch/dispatch/internal/core/run"
)

// stdinIdleTimeout is how long a pipe on standard input may stay silent before the command goes on without it.
// A CI job or ssh often leaves an open pipe there, to which nobody ever writes.
const stdinIdleTimeout = 2 * time.Second

// maxStdinBytes leaves room for the largest prompt in UTF-16.
const maxStdinBytes = 2 * run.MaxPromptBytes

// utf8BOM is the byte order mark that some Windows programs put before UTF-8 text.
const utf8BOM = "\uFEFF"

// argsOrStdin returns the arguments joined by spaces, or standard input if the only argument is "-".
func (a *app) argsOrStdin(args []string) (string, error) {
	if len(args) != 1 || args[0] != "-" {
		return strings.Join(args, " "), nil
	}
	return readText(a.In)
}

// promptWithStdin returns the arguments joined by spaces, followed by whatever is piped in. If the last argument is "-", it
// waits for standard input however long that takes. It refuses arguments that start with a mistyped slash command.
func (a *app) promptWithStdin(ctx context.Context, args []string) (string, error) {
	if err := a.checkCommand(ctx, strings.Join(args, " "), []string{"."}, false); err != nil {
		return "", err
	}
	var piped string
	var err error
	last := len(args) - 1
	switch {
	case last >= 0 && args[last] == "-":
		args = args[:last]
		piped, err = readText(a.In)
	case isRedirected(a.In):
		piped, err = a.readUnlessIdle(ctx)
	}
	if err != nil {
		return "", err
	}
	words := strings.Join(args, " ")
	if words == "" {
		return piped, nil
	}
	if strings.TrimSpace(piped) == "" {
		return words, nil
	}
	return words + "\n\n" + piped, nil
}

// isRedirected reports whether input comes from a pipe, a socket or a file, and not from a terminal or the null device.
func isRedirected(in io.Reader) bool {
	file, isFile := in.(*os.File)
	if !isFile {
		return in != nil
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&(os.ModeDevice|os.ModeCharDevice|os.ModeDir) == 0
}

// readUnlessIdle reads standard input to its end, unless nothing has arrived within stdinIdleTimeout.
func (a *app) readUnlessIdle(ctx context.Context) (string, error) {
	type result struct {
		text string
		err  error
	}
	begun := make(chan struct{})
	ended := make(chan result, 1)
	go func() {
		input := bufio.NewReader(a.In)
		// Peek blocks until there is a first byte. If it fails, readText gets the same error.
		_, _ = input.Peek(1)
		close(begun)
		text, err := readText(input)
		ended <- result{text, err}
	}()
	timeout := time.After(stdinIdleTimeout)
	for {
		select {
		case read := <-ended:
			return read.text, read.err
		case <-ctx.Done():
			return "", exitInterrupted
		case <-timeout:
		}
		select {
		case <-begun:
			a.hintf("Reading standard input until it ends…")
		default:
			a.warnf("Nothing came on standard input for %s, so the prompt goes without it. End the prompt with - to wait for it, or add </dev/null not to.", stdinIdleTimeout)
			return "", nil
		}
	}
}

// readText reads UTF-8, or UTF-16 with a byte order mark, as PowerShell writes it. It refuses anything else.
func readText(in io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxStdinBytes+1))
	if err != nil {
		return "", fmt.Errorf("read standard input: %w", err)
	}
	tooLong := len(data) > maxStdinBytes
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	isText := err == nil && !isBinary(data)
	if !isText {
		return "", run.Invalidf("standard input is not UTF-8 text, so nothing was sent: give an image or another binary file with --attach, or convert text with iconv")
	}
	if tooLong {
		return "", run.Invalidf("standard input is over the limit of %d MiB: shorten it, as with tail, or put it in a file in the repo and name that file", run.MaxPromptBytes>>20)
	}
	return strings.ToValidUTF8(string(data), string(utf8.RuneError)), nil
}

// isBinary reports whether data is not text. It tolerates a few bytes that are not UTF-8, as logs often have them.
func isBinary(data []byte) bool {
	const alwaysTolerated, toleratedPercent = 3, 10
	if bytes.IndexByte(data, 0) >= 0 || bytes.HasPrefix(data, []byte("%PDF-")) {
		return true
	}
	stray := len(data) - len(bytes.ToValidUTF8(data, nil))
	return stray > max(alwaysTolerated, len(data)*toleratedPercent/100)
}
