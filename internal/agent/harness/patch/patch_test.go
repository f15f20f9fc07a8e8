package patch_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/agent/harness/patch"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func apply(text, diff string) (string, error) {
	files, err := patch.Parse(diff)
	if err != nil {
		return "", err
	}
	return patch.Apply(text, "\n", files[0].Hunks)
}

func TestEnvelopeHunks(t *testing.T) {
	for _, c := range []struct{ text, hunks, want, err string }{
		{text: "a\nb\nc\n", hunks: " a\n-b\n+B\n", want: "a\nB\nc\n"},
		{text: "f\nx\ng\nx\n", hunks: "@@ g\n-x\n+y\n", want: "f\nx\ng\ny\n"},
		{text: "f\nx\n", hunks: "@@ f\n+y\n", want: "f\ny\nx\n"},
		{text: "x\nx", hunks: "@@\n-x\n+y\n*** End of File\n", want: "x\ny"},
		{text: "\ta \n\nb\n", hunks: "@@\n a\n\n-b\n+c\n\n", want: "\ta \n\nc\n"},
		{text: "a\n", hunks: "@@\n+b\n", want: "a\nb\n"},
		{text: "x\nx\n", hunks: "@@\n-x\n+y\n", err: "several places"},
		{text: "x\n", hunks: "@@\n-z\n+y\n", err: "not there"},
		{text: "x\n", hunks: "@@\nx\n", err: "must begin with"},
	} {
		got, err := apply(c.text, "*** Begin Patch\n*** Update File: f\n"+c.hunks+"*** End Patch\n")
		if got != c.want || (err != nil) != (c.err != "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%q on %q: got %q, %v", c.hunks, c.text, got, err)
		}
	}
}

func TestGitDiffsRoundTrip(t *testing.T) {
	git, dir := testenv.Tool(t, "git"), t.TempDir()
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "", " a", "-- x", "@@", "*** End Patch"}), 0, 20).Draw(t, "lines"), "\n")
	})
	rapid.Check(t, func(t *rapid.T) {
		before, after := text.Draw(t, "before"), text.Draw(t, "after")
		for name, content := range map[string]string{"old": before, "new": after} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		context := rapid.SampledFrom([]string{"-U0", "-U1", "-U3"}).Draw(t, "context")
		diff, err := exec.Command(git, "-C", dir, "diff", "--no-index", "--no-color", "--no-ext-diff", context, "old", "new").Output()
		if err == nil {
			return
		}
		if got, err := apply(before, string(diff)); err != nil || got != after {
			t.Fatalf("got %q, %v from\n%s", got, err, diff)
		}
	})
}

func TestAnyLinesGiveNamedFilesOrAnError(t *testing.T) {
	line := rapid.SampledFrom([]string{
		"*** Begin Patch", "*** End Patch", "*** Update File: f", "*** Add File: g", "*** Move to:", "*** End of File", "diff --git a/f b/f",
		"--- a/f", "+++ b/f", "+++ /dev/null", "@@", "@@ a", "@@ -9,0 +1 @@", "@@ -0 +1 @@", "", " a", "-a", "+b", `\ No newline`,
	})
	rapid.Check(t, func(t *rapid.T) {
		files, _ := patch.Parse(strings.Join(rapid.SliceOf(line).Draw(t, "lines"), "\n"))
		for _, f := range files {
			if _, _ = patch.Apply("a\na\n", "\n", f.Hunks); f.From+f.To == "" {
				t.Fatal("a file has no name")
			}
		}
	})
}
