//go:build linux

package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
)

// fixture returns a folder that is filled once, by the first row to need it.
func (l *lab) fixture(name string, fill func(dir string)) string {
	dir := filepath.Join(l.shared, name)
	if _, err := os.Stat(dir); err != nil {
		check(os.Mkdir(dir, 0o700))
		fill(dir)
	}
	return dir
}

// goRepo returns a repo of real source code: the 15,000 or so files of the Go toolchain, packed as in a fresh clone.
func (l *lab) goRepo() string {
	return l.fixture("go", func(dir string) {
		output(l.command(dir, "cp", "-RL", "--no-preserve=mode", output(exec.Command("go", "env", "GOROOT"))+"/.", "."))
		l.git(dir, "init")
		// Above this threshold, git writes blobs straight into one pack.
		l.git(dir, "-c", "core.bigFileThreshold=1", "add", "--force", ".")
		l.git(dir, "commit", "--quiet", "-m", "Start")
	})
}

// generatedRepo returns a repo with the given number of generated files. Each is different and about a kilobyte long, with 50 in a folder.
func (l *lab) generatedRepo(files int) string {
	return l.fixture(fmt.Sprint("files-", files), func(dir string) {
		random := rand.New(rand.NewPCG(1, 1))
		stream := bytes.NewBufferString("commit refs/heads/main\ncommitter Bench <bench@example.com> 1700000000 +0000\ndata 5\nStart\n")
		for i := range files {
			var text []byte
			for line := range 32 {
				text = fmt.Appendf(text, "const value%d = %d\n", line, random.Uint32())
			}
			fmt.Fprintf(stream, "M 644 inline part%d/package%d/file%d.js\ndata %d\n%s\n", i/2500, i/50, i, len(text), text)
		}
		l.git(dir, "init")
		load := l.command(dir, "git", "fast-import", "--quiet")
		load.Stdin = stream
		output(load)
		l.git(dir, "reset", "--quiet", "--hard")
	})
}
