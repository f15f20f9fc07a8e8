package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

const shipScript = `
scenes:
  - steps:
      - shell: echo shipped > NOTE.md
      - text: I wrote the note.
`

// TestShipping does the main job with the programs of an archive, with those of a .deb, and with those that a fresh clone installs.
func TestShipping(t *testing.T) {
	t.Parallel()
	const release = "v1.2.3"
	builder := newWorld(t, setup{unstarted: true})
	clone, prefix := builder.cloneCheckout(release), filepath.Join(builder.dir, "a prefix")
	// Without TRIMPATH=no, everything would be compiled again.
	builder.makeIn(clone, "install", "dist", "PREFIX="+prefix, "TARGETS=host", "COMPRESSION=1", "TRIMPATH=no")

	name := fmt.Sprintf("dispatch-%s-%s-%s", release, runtime.GOOS, runtime.GOARCH)
	builder.must(builder.command("sh", "-ec", `cd "$1/dist"; sha256sum -c SHA256SUMS; tar -xzf "$2.tar.gz" -C "$3"`, "sh", clone, name, builder.dir))
	packaged := builder.checkPackages(filepath.Join(clone, "dist", name))
	builder.check(os.RemoveAll(clone))
	unpacked := filepath.Join(builder.dir, name)
	for _, file := range []string{
		"README.md", "docs/install.md", "examples/team/team.yaml", "deploy/systemd/dispatchd.service",
		"completions/dispatch.bash", "completions/_dispatch", "completions/dispatch.fish", "completions/dispatch.ps1",
	} {
		if info, err := os.Stat(filepath.Join(unpacked, file)); err != nil || info.Size() == 0 {
			t.Errorf("the archive lacks %s: %v", file, err)
		}
	}

	for how, top := range map[string]string{"archive": unpacked, "deb": packaged, "install": prefix} {
		t.Run(how, func(t *testing.T) {
			w := newWorld(t, setup{script: shipScript, unstarted: true})
			w.env = append(w.env, "PATH="+filepath.Join(top, "bin")+":/usr/local/bin:/usr/bin:/bin")
			expect := func(want, program string, args ...string) string {
				t.Helper()
				out := w.must(w.command(filepath.Join(top, "bin", program), args...))
				if !strings.Contains(out, want) {
					t.Errorf("%s %v does not print %q:\n%s", program, args, want, out)
				}
				return out
			}
			expect("dispatch "+release, "dispatch", "--version")
			expect("dispatch "+release, "dispatch", "version")
			expect("dispatchd "+release, "dispatchd", "--version")

			id := expect("", "dispatch", "run", "--detach", "Write a note")
			expect("", "dispatch", "wait", id)
			expect("+shipped", "dispatch", "diff", id)
			branch := strings.Fields(expect("", "dispatch", "fetch", id))[0]
			if got := w.git(w.repo, "show", branch+":NOTE.md"); got != "shipped" {
				t.Errorf("the fetched note is %q", got)
			}
			expect(release, "dispatch", "status")
			if !strings.Contains(w.serverLog(), "version="+release) {
				t.Error("the server does not log its version")
			}
		})
	}
}

// checkPackages checks the .deb and the .rpm that have this path before their extension, and returns the .deb's unpacked /usr.
func (w *world) checkPackages(path string) string {
	dpkg, rpm := testenv.Tool(w.t, "dpkg-deb"), testenv.Tool(w.t, "rpm")
	root := filepath.Join(w.dir, "deb")
	w.must(w.command(dpkg, "--extract", path+".deb", root))
	w.contains(w.must(w.command("cat", root+"/usr/lib/systemd/system/dispatchd.service")), "ExecStart=/usr/bin/dispatchd")

	deb := w.must(w.command(dpkg, "--field", path+".deb")) + w.must(w.command(dpkg, "--contents", path+".deb"))
	for _, description := range []string{deb, w.must(w.command(rpm, "--query", "--package", "--provides", "--requires", "--list", path+".rpm"))} {
		for _, want := range []string{
			"1.2.3-1", "bubblewrap", "/usr/bin/dispatch-temporal", "/usr/share/dispatch/apparmor-profile",
			"/usr/share/bash-completion/completions/dispatch", "/usr/share/zsh/", "/usr/share/doc/dispatch/docs/install.md",
		} {
			w.contains(description, want)
		}
	}
	return filepath.Join(root, "usr")
}

// cloneCheckout commits the checkout's files as they are now to a new repo, tags that, and returns a clone of it.
func (w *world) cloneCheckout(tag string) string {
	origin, clone := filepath.Join(w.dir, "origin.git"), filepath.Join(w.dir, "clone")
	w.git(w.dir, "init", "-q", "--bare", origin)
	for _, args := range [][]string{{"add", "-A"}, {"commit", "-qm", "Release"}, {"tag", tag}} {
		w.git(testenv.Root(), append([]string{"--git-dir", origin, "--work-tree", "."}, args...)...)
	}
	w.git(w.dir, "clone", "-q", "file://"+origin, clone)
	// Go checks these against the clone's source, and links again any that differs.
	w.check(os.Mkdir(filepath.Join(clone, "bin"), 0o755))
	for _, name := range []string{"dispatch", "dispatchd", "dispatch-shim", "dispatch-agent", "dispatch-temporal"} {
		w.must(w.command("cp", testenv.Program(w.t, name), filepath.Join(clone, "bin")))
	}
	w.check(os.MkdirAll(filepath.Join(clone, ".tools", "bin"), 0o755))
	w.must(w.command("cp", testenv.Tool(w.t, "nfpm"), filepath.Join(clone, ".tools", "bin")))
	return clone
}

// makeIn runs make with the clone mounted over the checkout. That hides the checkout, and lets the clone use the
// build cache, whose keys hold the source's path.
func (w *world) makeIn(clone string, args ...string) {
	root := testenv.Root()
	cmd := exec.CommandContext(w.t.Context(), "bwrap", append([]string{
		"--die-with-parent", "--dev-bind", "/", "/", "--bind", clone, root, "--chdir", root, testenv.Tool(w.t, "make"),
	}, args...)...)
	cmd.Env = append(os.Environ(), "MAKEFLAGS=", "VERSION=")
	w.must(cmd)
}
