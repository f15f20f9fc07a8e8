package tool

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/agent/harness/patch"
)

const bom = "\uFEFF"

// normalize returns text as the model sees it: with LF line endings and without a BOM.
func normalize(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, bom), "\r\n", "\n")
}

// styleOf returns a file's BOM, if any, and the line ending that most of its lines have.
func styleOf(text string) (byteOrderMark, ending string) {
	if strings.HasPrefix(text, bom) {
		byteOrderMark = bom
	}
	if 2*strings.Count(text, "\r\n") > strings.Count(text, "\n") {
		return byteOrderMark, "\r\n"
	}
	return byteOrderMark, "\n"
}

// styledLike gives new text the BOM and CRLF endings of the file that it replaces, if that had them.
func styledLike(old, text string) string {
	byteOrderMark, ending := styleOf(old)
	if strings.Contains(old, "\r\n") {
		text = patch.KeepEndings(old[len(byteOrderMark):], normalize(text), ending)
	}
	return byteOrderMark + strings.TrimPrefix(text, byteOrderMark)
}

var errEncoding = errors.New("the file is not UTF-8, so the characters beyond ASCII in this change would damage it: " +
	"keep the change to ASCII, or convert the file with iconv first")

// checkEncoding refuses a change that adds multi-byte UTF-8 to a file in another encoding, such as Latin-1. The model
// sees that file's own non-ASCII characters as U+FFFD, so this also stops it from writing those back.
func checkEncoding(before, after string) error {
	if !utf8.ValidString(before) && continuationBytes(after) > continuationBytes(before) {
		return errEncoding
	}
	return nil
}

// continuationBytes counts the bytes of multi-byte UTF-8 characters, other than the first of each.
func continuationBytes(text string) int { return len(text) - utf8.RuneCountInString(text) }
