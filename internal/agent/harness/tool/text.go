package tool

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/agent/harness/patch"
)

const bom = "\uFEFF"

// plain is text as the model sees it: with LF endings and no BOM.
func plain(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, bom), "\r\n", "\n")
}

// styleOf returns a file's BOM, if any, and the line ending that most of its lines have.
func styleOf(text string) (mark, ending string) {
	if strings.HasPrefix(text, bom) {
		mark = bom
	}
	if 2*strings.Count(text, "\r\n") > strings.Count(text, "\n") {
		return mark, "\r\n"
	}
	return mark, "\n"
}

// styledLike gives new text the BOM and CRLF endings of the file that it replaces, if that had them.
func styledLike(old, text string) string {
	mark, ending := styleOf(old)
	if strings.Contains(old, "\r\n") {
		text = patch.KeepEndings(old[len(mark):], plain(text), ending)
	}
	return mark + strings.TrimPrefix(text, mark)
}

var errEncoding = errors.New("the file is not UTF-8, so the characters beyond ASCII in this change would damage it: " +
	"keep the change to ASCII, or convert the file with iconv first")

// checkEncoding refuses to bring UTF-8 into a file of another encoding, such as Latin-1.
// That includes the replacement characters as which the model was shown the file's own.
func checkEncoding(before, after string) error {
	if !utf8.ValidString(before) && continuationBytes(after) > continuationBytes(before) {
		return errEncoding
	}
	return nil
}

// continuationBytes grows with each character of UTF-8 that is not ASCII.
func continuationBytes(text string) int { return len(text) - utf8.RuneCountInString(text) }
