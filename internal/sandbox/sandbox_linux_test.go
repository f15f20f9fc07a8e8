package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o755))
}

// open returns a sandbox and the policy of one space in its data folder.
func open(t *testing.T, config Config) (*Sandbox, Policy) {
	t.Helper()
	testenv.Tool(t, "bwrap")
	s, err := Open(t.Context(), config)
	check(t, err)
	space := filepath.Join(config.DataDir, "space")
	check(t, os.MkdirAll(space+"/tree", 0o700))
	return s, Policy{Dir: space + "/tree", Writable: []string{space + "/tree"}, Home: space + "/home", Temp: space + "/tmp"}
}

func shell(t *testing.T, s *Sandbox, p Policy, script string) string {
	t.Helper()
	cmd, err := s.Command(t.Context(), p, "sh", "-ec", script)
	check(t, err)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func TestOnlyThePolicysFoldersAreWritable(t *testing.T) {
	data := t.TempDir()
	s, p := open(t, Config{DataDir: data})
	write(t, p.Dir+"/docs/page", "text")
	p.ReadOnly = []string{p.Dir + "/docs"}
	got := shell(t, s, p, `for d in . "$HOME" "$TMPDIR" /tmp docs .. `+data+` / /etc /usr; do
		if test -w "$d"; then printf w; else printf r; fi; done; test ! -e /etc/shadow; test ! -s /usr/etc/npmrc; test ~agent -ef "$HOME"; test $TMPDIR = /tmp; cat docs/page`)
	if got != "wwwwrrrrrrtext" {
		t.Errorf("got %q", got)
	}
	if capabilities := shell(t, s, p, "grep CapEff /proc/self/status"); !strings.Contains(capabilities, "\t0000000000000000") {
		t.Errorf("capabilities are left: %s", capabilities)
	}
	host, err := os.Readlink("/proc/self/ns/net")
	check(t, err)
	if inside := shell(t, s, p, "readlink /proc/self/ns/net"); strings.TrimSpace(inside) == host {
		t.Error("the host's network is shared")
	}
}

func TestHomeAndDataStayHiddenWhateverThePath(t *testing.T) {
	for _, place := range []string{"home/.local/share/dispatch", "tools/data", "go/data"} {
		t.Run(place, func(t *testing.T) {
			top := t.TempDir()
			home, data := top+"/home", filepath.Join(top, place)
			for _, dir := range []string{home, home + "/.cargo", home + "/.local/share/keyrings", home + "/.local/ssl", data, data + "/bin"} {
				write(t, dir+"/secret", "secret")
			}
			write(t, home+"/.local/lib/node_modules/tool/cli", "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/words\"")
			write(t, home+"/.local/lib/node_modules/tool/words", "works")
			check(t, os.MkdirAll(home+"/.local/bin", 0o755))
			check(t, os.MkdirAll(home+"/.cargo/bin", 0o755))
			check(t, os.Symlink("../lib/node_modules/tool/cli", home+"/.local/bin/tool"))
			check(t, os.Symlink(home, top+"/alias"))
			t.Chdir(home)
			t.Setenv("HOME", home)
			t.Setenv("JAVA_HOME", filepath.Dir(data))
			t.Setenv("PATH", strings.Join([]string{home, "/", ".", "", "..", top, top + "/alias", filepath.Dir(data), data + "/bin",
				home + "/.local/bin", home + "/.cargo/bin", "/usr/bin", "/bin"}, ":"))
			s, p := open(t, Config{DataDir: data})
			if got := shell(t, s, p, "find "+top+" -name secret; tool"); got != "works" {
				t.Errorf("got %q", got)
			}
			p.ReadOnly = []string{top}
			if got := shell(t, s, p, "find "+top+" -name secret; tool"); got != "works" {
				t.Errorf("with a parent mounted, got %q", got)
			}
		})
	}
}

func TestLinksLeftByTheAgentRedirectNothing(t *testing.T) {
	data, outside := t.TempDir(), t.TempDir()
	s, p := open(t, Config{DataDir: data})
	shell(t, s, p, `for name in .pyenv .cargo .rustup .local go `+filepath.Base(filepath.Dir(data))+`; do
		ln -s `+outside+` "$HOME/$name"; ln -s `+outside+` `+p.Temp+`/$name; done; ln -s `+outside+` docs`)
	shell(t, s, p, "test ! -e "+outside)
	p.ReadOnly = []string{p.Dir + "/docs"}
	if _, err := s.Command(t.Context(), p, "true"); err == nil || !strings.Contains(err.Error(), "symbolic link") {
		t.Errorf("a link was mounted: %v", err)
	}
}

func TestEnvironmentIsAnAllowList(t *testing.T) {
	for _, key := range []string{"DATABASE_URL", "GH_TOKEN", "CLAUDECODE", "ANTHROPIC_API_KEY", "HTTPS_PROXY", "GOPROXY"} {
		t.Setenv(key, "marker")
	}
	t.Setenv("TZ", "Asia/Tokyo")
	for _, off := range []bool{false, true} {
		s, p := open(t, Config{Off: off, DataDir: t.TempDir(), Shim: "/bin/true"})
		p.Env = []string{"TOKEN=run-token"}
		got := shell(t, s, p, "env")
		for _, want := range []string{"TOKEN=run-token\n", "TZ=Asia/Tokyo\n", "HOME=" + s.HomeInside(p) + "\n"} {
			if !strings.Contains(got, want) || strings.Contains(got, "marker") {
				t.Errorf("%s: want %q and no marker in\n%s", s.Name(), want, got)
			}
		}
		command, err := s.Wrap(p, []string{"env"})
		check(t, err)
		if strings.Contains(strings.Join(command.Launcher, " "), "run-token") {
			t.Error("the token is in an argument")
		}
		for _, pair := range []string{"PATH=/x", "LD_PRELOAD=/x", "nonsense"} {
			if _, err := s.Wrap(Policy{Env: []string{pair}}, []string{"env"}); err == nil {
				t.Errorf("%s was accepted", pair)
			}
		}
	}
}

func TestHostToolchainsWork(t *testing.T) {
	s, p := open(t, Config{DataDir: t.TempDir()})
	for tool, script := range map[string]string{
		"go":      `echo 'package main; func main() {}' >m.go; echo 'module m' >go.mod; go list -deps; go tool compile m.go`,
		"git":     `git init -q; git -c user.name=a -c user.email=a@b commit -qm x --allow-empty`,
		"gcc":     `printf '#include <stdio.h>\nint main(){}' >m.c; gcc m.c; ./a.out`,
		"npm":     `npm --version; node -e 'os.userInfo()'`,
		"python3": `python3 -c 'import json, ssl'`,
		"cargo":   `cargo init -q --name m --vcs none; cargo run -q --offline`,
		"javac":   `echo 'class M { public static void main(String[] a) {} }' >M.java; java M.java`,
	} {
		// Dispatch needs none of these, so only what works on this host is tried.
		version := exec.Command(tool, map[bool]string{true: "version", false: "--version"}[tool == "go"])
		if version.Run() == nil {
			t.Run(tool, func(t *testing.T) { shell(t, s, p, "mkdir "+tool+"; cd "+tool+"; "+script) })
		}
	}
}

func TestTheHostsGoModulesStayHidden(t *testing.T) {
	cache := t.TempDir()
	write(t, cache+"/cache/download/example.com/private/@v/list", "v1.2.3\n")
	t.Setenv("GOMODCACHE", cache)
	s, p := open(t, Config{DataDir: t.TempDir()})
	shell(t, s, p, `test -z "$GOPROXY$GOMODCACHE"; test ! -e `+cache)
}

func TestTerminalIsKeptUnderAFilter(t *testing.T) {
	s, p := open(t, Config{DataDir: t.TempDir()})
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	check(t, err)
	defer master.Close()
	check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|syscall.O_NOCTTY, 0)
	check(t, err)
	defer terminal.Close()

	// On a pipe the kernel's own answer is ENOTTY, so EPERM can only come from the filter.
	script := `open(TTY, "</dev/tty") or die $!; $c = "x"; ioctl(STDOUT, $ARGV[0], $c); print $! + 0`
	p.Terminal = true
	for request, want := range map[int]syscall.Errno{unix.TIOCSTI: unix.EPERM, unix.TIOCLINUX: unix.EPERM, unix.TIOCGPGRP: unix.ENOTTY} {
		cmd, err := s.Command(t.Context(), p, testenv.Tool(t, "perl"), "-e", script, strconv.Itoa(request))
		check(t, err)
		cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != strconv.Itoa(int(want)) {
			t.Errorf("ioctl %#x: got %q, %v; want errno %d", request, out, err, want)
		}
	}
}

func TestOpenNamesCauseAndRemedy(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("PATH", folder)
	for _, cause := range []string{"not found", "uid map: Permission denied"} {
		_, err := Open(t.Context(), Config{DataDir: t.TempDir()})
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "--sandbox off") {
			t.Errorf("want %q and a remedy, got %v", cause, err)
		}
		write(t, folder+"/bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
	}
}
