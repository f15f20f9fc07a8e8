package tool_test

import "testing"

func TestOnlyEditedLinesChangeInAFileWithMixedEndings(t *testing.T) {
	const mixed = "a\nb\r\nc\nd\r\ne\nf\n"
	edit := func(from, to string) args { return args{"path": "f", "old_string": from, "new_string": to} }
	hunk := func(lines string) args {
		return args{"patch": "*** Begin Patch\n*** Update File: f\n@@\n" + lines + "*** End Patch\n"}
	}
	for name, test := range map[string]struct {
		tool        string
		args        args
		saved, want string
	}{
		"context around an edit":  {"edit", edit("b\nc\nd\n", "b\nC\nd\n"), mixed, "a\nb\r\nC\nd\r\ne\nf\n"},
		"context between edits":   {"edit", edit("a\nb\nc\nd\ne", "A\nb\nd\nx\ne"), mixed, "A\nb\r\nd\r\nx\ne\nf\n"},
		"a changed line":          {"edit", edit("b\nc", "B\nc"), mixed, "a\nB\r\nc\nd\r\ne\nf\n"},
		"a line added after one":  {"edit", edit("b", "b\nx"), mixed, "a\nb\r\nx\nc\nd\r\ne\nf\n"},
		"a line added before one": {"edit", edit("b", "x\nb"), mixed, "a\nx\nb\r\nc\nd\r\ne\nf\n"},
		"a removed line":          {"edit", edit("\nc", ""), mixed, "a\nb\r\nd\r\ne\nf\n"},
		"mostly CRLF":             {"edit", edit("a\nb\nc", "A\nb\nc\nx"), "a\r\nb\nc\r\n", "A\r\nb\nc\r\nx\r\n"},
		"every match":             {"edit", args{"path": "f", "old_string": "a", "new_string": "b", "replace_all": true}, "aa\r\nx\na\nxa", "bb\r\nx\nb\nxb"},
		"a patch":                 {"apply_patch", hunk(" a\n-b\n+B\n c\n d\n+x\n"), mixed, "a\nB\r\nc\nd\r\nx\ne\nf\n"},
		"a patch that repeats":    {"apply_patch", hunk("-a\n-b\n-c\n+x\n+y\n+b\n+c\n"), mixed, "x\ny\nb\r\nc\nd\r\ne\nf\n"},
		"a patch at a bare end":   {"apply_patch", hunk(" c\n-d\n"), "a\nb\nx\nc\r\nd", "a\nb\nx\nc"},
		"a whole file":            {"write", args{"path": "f", "content": "a\nb\nC\nd\ne\nf\n"}, mixed, "a\nb\r\nC\nd\r\ne\nf\n"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"f": test.saved}, ".")
			b.works(test.tool, test.args)
			b.holds(files{"f": test.want})
		})
	}
}
