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

// stdinPatience is how long a pipe may stay silent before it counts as one that was only inherited, as from a CI job or ssh.
const stdinPatience = 2 * time.Second

// maxStdinBytes leaves room for the largest prompt in UTF-16.
const maxStdinBytes = 2 * run.MaxPromptBytes

// text is the words of a message, or standard input for "-".
func (a *app) text(args []string) (string, error) {
	if len(args) != 1 || args[0] != "-" {
		return strings.Join(args, " "), nil
	}
	return readText(a.In)
}

// promptWithStdin is the words of a prompt, followed by whatever is piped in. A last word of "-" waits for that however long it takes.
func (a *app) promptWithStdin(ctx context.Context, args []string) (string, error) {
	var piped string
	var err error
	switch last := len(args) - 1; {
	case last >= 0 && args[last] == "-":
		args = args[:last]
		piped, err = readText(a.In)
	case redirected(a.In):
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

// redirected reports whether input comes from a pipe, a socket or a file, and not from a terminal or the null device.
func redirected(in io.Reader) bool {
	file, isFile := in.(*os.File)
	if !isFile {
		return in != nil
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&(os.ModeDevice|os.ModeCharDevice|os.ModeDir) == 0
}

// readUnlessIdle reads standard input to its end, provided that it begins soon.
func (a *app) readUnlessIdle(ctx context.Context) (string, error) {
	type result struct {
		text string
		err  error
	}
	begun, ended := make(chan struct{}), make(chan result, 1)
	go func() {
		input := bufio.NewReader(a.In)
		_, _ = input.Peek(1) // readText meets the same end, or the same error
		close(begun)
		text, err := readText(input)
		ended <- result{text, err}
	}()
	for patience := time.After(stdinPatience); ; {
		select {
		case read := <-ended:
			return read.text, read.err
		case <-ctx.Done():
			return "", exitInterrupted
		case <-patience:
		}
		select {
		case <-begun:
			a.err.line(dim, "Reading standard input until it ends…")
		default:
			a.err.line(yellow, "Nothing came on standard input for %s, so the prompt goes without it. End the prompt with - to wait for it, or add </dev/null not to.", stdinPatience)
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
	if err != nil || isBinary(data) {
		return "", run.Invalidf("standard input is not UTF-8 text, so nothing was sent: put an image or another binary file in the repo and name it " +
			"in the prompt, or convert text with iconv")
	}
	if tooLong {
		return "", run.Invalidf("standard input is over the limit of %d MiB: shorten it, as with tail, or put it in a file in the repo and name that file", run.MaxPromptBytes>>20)
	}
	return strings.ToValidUTF8(string(data), string(utf8.RuneError)), nil
}

// isBinary lets through a text with a few stray bytes, as logs often have.
func isBinary(data []byte) bool {
	const alwaysTolerated, toleratedPercent = 3, 10
	if bytes.IndexByte(data, 0) >= 0 || bytes.HasPrefix(data, []byte("%PDF-")) {
		return true
	}
	stray := len(data) - len(bytes.ToValidUTF8(data, nil))
	return stray > max(alwaysTolerated, len(data)*toleratedPercent/100)
}
