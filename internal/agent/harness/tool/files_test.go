package tool_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestRead(t *testing.T) {
	b := newBench(t, files{"a": "\uFEFFone\r\ntwo\r\nthree", "bin": "a\x00b", "d/long": strings.Repeat("x", 3<<20) + "\nend\n"}, ".")
	b.gives("read", args{"path": "a"}, "     1\tone\n     2\ttwo\n     3\tthree\n")
	b.gives("read", args{"path": b.path("a"), "offset": 2, "limit": 1}, "     2\ttwo\n[There is more: continue with offset 3.]")
	b.gives("read", args{"path": "d/long"}, "     1\t"+strings.Repeat("x", 2000)+" [… line cut]\n     2\tend\n")
	b.gives("read", args{"path": "."}, "a\nbin\nd/\n")
	b.fails("read", args{"path": "a", "offset": 9}, "3 lines")
	b.fails("read", args{"path": "bin"}, "binary")
	b.fails("read", args{"path": "gone"}, "no such file")
	b.fails("read", args{}, `"path" is required`)
}

func TestChangesKeepAFileAsItWasSaved(t *testing.T) {
	b := newBench(t, files{"dos": "\uFEFFa\r\nb\r\nc\nb\xe9\r\n"}, ".")
	b.must(os.Chmod(b.path("dos"), 0o750))
	b.must(os.Symlink(b.path("dos"), b.path("link")))
	b.fails("edit", args{"path": "dos", "old_string": "b", "new_string": "x"}, "2 times")
	b.fails("edit", args{"path": "dos", "old_string": "z", "new_string": "x"}, "is not in")
	b.fails("edit", args{"path": "dos", "old_string": "a"}, "required")
	b.fails("write", args{"path": "dos"}, "required")
	b.works("edit", args{"path": "link", "old_string": "a\nb", "new_string": "1\nb\n2"})
	b.works("edit", args{"path": "dos", "old_string": "b", "new_string": "B", "replace_all": true})
	b.works("apply_patch", args{"patch": "--- a/dos\r\n+++ b/dos\r\n@@ -1,2 +1,2 @@\r\n-1\r\n+one\r\n B\r\n"})
	b.holds(files{"dos": "\uFEFFone\r\nB\r\n2\r\nc\nB\xe9\r\n"})
	b.works("write", args{"path": "dos", "content": "new\n"})
	b.works("write", args{"path": "x/y/z", "content": "new\n"})
	b.holds(files{"link": "\uFEFFnew\r\n", "x/y/z": "new\n"})
	if info, err := os.Stat(b.path("dos")); err != nil || info.Mode() != 0o750 {
		t.Errorf("the mode changed: %v, %v", info, err)
	}
}

func TestALastLineWithNoEnding(t *testing.T) {
	b := newBench(t, files{"a": "one\r\ntwo"}, ".")
	b.works("edit", args{"path": "a", "old_string": "two\n", "new_string": "2\n3\n"})
	b.holds(files{"a": "one\r\n2\r\n3"})
}

func TestAnotherEncodingIsNeverMixedWithUTF8(t *testing.T) {
	b := newBench(t, files{"latin": "caf\xe9\ntea\n"}, ".")
	b.fails("edit", args{"path": "latin", "old_string": "caf\uFFFD", "new_string": "x"}, "not UTF-8")
	b.fails("edit", args{"path": "latin", "old_string": "tea", "new_string": "thé"}, "iconv")
	b.fails("write", args{"path": "latin", "content": "caf\uFFFD\nmilk\n"}, "iconv")
	b.fails("apply_patch", args{"patch": "--- a/latin\n+++ b/latin\n@@ -2 +2 @@\n-tea\n+thé\n"}, "iconv")
	b.works("edit", args{"path": "latin", "old_string": "tea", "new_string": "milk"})
	b.holds(files{"latin": "caf\xe9\nmilk\n"})
}

func TestAPatchIsAllOrNothing(t *testing.T) {
	before := files{"a": "1\n", "b": "2\n"}
	b := newBench(t, before, ".")
	b.must(os.Symlink("b", b.path("link")))
	patch := func(more string) args {
		return args{"patch": "*** Begin Patch\n*** Add File: d/new\n+x\n*** Update File: a\n*** Move to: c\n@@\n-1\n+one\n*** Delete File: link\n" + more + "*** End Patch"}
	}
	b.fails("apply_patch", patch("*** Update File: b\n-9\n"), "nothing was changed")
	b.fails("apply_patch", patch("*** Add File: b\n+9\n"), "exists already")
	b.fails("apply_patch", patch("*** Add File: d/new/under\n+9\n"), "rolled back")
	b.holds(files{"a": "1\n", "b": "2\n", "c": "", "d/new": "", "link": "2\n"})
	job, err := b.prepare("apply_patch", patch(""))
	if err != nil || len(job.Action.Paths) != 2 || len(job.Action.Deletes) != 2 {
		t.Errorf("got %+v, %v", job.Action, err)
	}
	b.works("apply_patch", patch(""))
	b.holds(files{"a": "", "b": "2\n", "c": "one\n", "d/new": "x\n", "link": ""})
	b.works("apply_patch", args{"patch": "diff --git a/b b/e f\nrename from b\nrename to e f\n" +
		"diff --git a/c b/c\ndeleted file mode 100644\n--- a/c\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n"})
	b.holds(files{"b": "", "e f": "2\n", "c": ""})
}

func TestFileToolsKeepToTheRoots(t *testing.T) {
	b := newBench(t, files{"one/a": "hay", "two/b": "hay", "other/secret": "hay"}, "one", "two")
	b.must(os.Symlink("../other", b.path("one/out")))
	b.must(os.Symlink("../other/secret", b.path("one/file")))
	b.must(exec.Command("mkfifo", b.path("one/fifo"), b.path("two/.gitignore")).Run())
	for _, path := range []string{"other/secret", "one/../other/secret", "one/out/secret", "one/file", "one/out/new", b.path("loose")} {
		b.fails("read", args{"path": path}, "outside")
		b.fails("search", args{"path": path, "pattern": "hay"}, "outside")
		b.fails("write", args{"path": path, "content": "x"}, "outside")
		b.fails("edit", args{"path": path, "old_string": "hay", "new_string": "x"}, "outside")
		b.fails("apply_patch", args{"patch": "--- /dev/null\n+++ " + path + "\n@@ -0,0 +1 @@\n+x\n"}, "outside")
	}
	b.fails("read", args{"path": "one/fifo"}, "not a regular file")
	b.fails("write", args{"path": "one/fifo", "content": "x"}, "not a regular file")
	b.gives("read", args{"path": "."}, "one/\ntwo/")
	b.gives("search", args{"pattern": "hay"}, "one/a:1:hay\ntwo/b:1:hay\n")
	b.holds(files{"other/secret": "hay", "other/new": "", "loose": ""})
}

func TestSearchTools(t *testing.T) {
	b := newBench(t, files{
		".gitignore": "\uFEFFvendor/\r\n", "vendor/v.go": "Needle", "bin": "Needle\x00", "many": strings.Repeat("pin\n", 500),
		"app/user_controller.go": "x\r\nNeedle\r\n", "app/notes.md": "needle", "docs/using-search-controls.md": "x",
	}, ".")
	b.gives("search", args{"pattern": "Needle$"}, "app/user_controller.go:2:Needle\n")
	b.gives("search", args{"pattern": "NEEDLE", "ignore_case": true, "glob": "*.md"}, "app/notes.md:1:needle\n")
	b.gives("search", args{"pattern": "Needle", "path": "vendor"}, "vendor/v.go:1:Needle\n")
	b.fails("search", args{"pattern": "("}, "regexp")
	if got := b.works("search", args{"pattern": "pin"}); strings.Count(got, "\n") != 200 || !strings.Contains(got, "There are more") {
		t.Errorf("got %q", got)
	}
	b.gives("find", args{"pattern": "*.go"}, "app/user_controller.go\n")
	b.gives("find", args{"pattern": "./**/*.{md,txt}", "path": "app"}, "app/notes.md\n")
	b.gives("find", args{"pattern": "*.rs"}, "No matches.")
	if got := b.works("search_files", args{"query": "user ctrl"}); !strings.HasPrefix(got, "app/user_controller.go\n") {
		t.Errorf("got %q", got)
	}
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	content := files{
		".gitignore":     "# note\n*.log\n!keep.log\n/top\nbuild/\na/**/z\nall/**\n!all/in\n{x,y}\n\\#h\n[!k]1 \n",
		"sub/.gitignore": "!*.log\n/only\n",
	}
	for name := range strings.FieldsSeq("x.log keep.log sub/y.log top sub/top build/o sub/build a/z a/b/c/z all/in all/out x {x,y} #h k1 j1 only sub/only sub/d/only") {
		content[name] = "x"
	}
	b, git := newBench(t, content, "."), testenv.Tool(t, "git")
	b.must(exec.Command(git, "init", "-q", b.dir).Run())
	listed, err := exec.Command(git, "-C", b.dir, "ls-files", "-o", "--exclude-per-directory=.gitignore").Output()
	b.must(err)
	got, want := strings.Fields(b.works("find", args{"pattern": "*"})), strings.Fields(string(listed))
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
