package scripts

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestPackageVersionsSortAsReleasesDo(t *testing.T) {
	dpkg := testenv.Tool(t, "dpkg")
	ascending := []string{"1234abc", "v0.0.1", "v1.2.3-rc.1", "v1.2.3-rc.1-2-gabc1234", "v1.2.3", "v1.2.3-4-gfff1234-dirty", "v1.2.3-10-gabc1234", "1.2.4"}
	previous := "0~"
	for _, version := range ascending {
		cmd := exec.CommandContext(t.Context(), "./package-version")
		cmd.Env = append(cmd.Environ(), "VERSION="+version)
		converted := output(t, cmd)
		if strings.ContainsAny(converted, "-_") {
			t.Errorf("%s became %s, which rpm or dpkg refuses", version, converted)
		}
		output(t, exec.CommandContext(t.Context(), dpkg, "--compare-versions", previous, "lt", converted))
		previous = converted
	}
}

// system is a machine for the packages' scripts: a sandbox with its own /etc, /var/lib and /run. Its tools for services and
// AppArmor are stand-ins, since the real ones would change this machine.
type system struct {
	t   *testing.T
	dir string
}

// newSystem makes a machine that runs systemd, and has an old or a new AppArmor.
func newSystem(t *testing.T, parsesProfile bool) system {
	t.Helper()
	s := system{t: t, dir: t.TempDir()}
	for _, folder := range []string{"etc/apparmor.d", "lib", "run/systemd/system", "tools"} {
		if err := os.MkdirAll(filepath.Join(s.dir, folder), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	parser := "exit 1"
	if parsesProfile {
		parser = `[ "$1" != --replace ] || echo "load $3" >>/run/calls`
	}
	s.write("tools/apparmor_parser", "#!/bin/sh\n"+parser)
	s.write("tools/aa-enabled", "#!/bin/sh\n")
	s.write("tools/systemctl", "#!/bin/sh\n"+`echo "$*" >>/run/calls`)
	s.write("etc/passwd", "dispatch:x:0:0::/var/lib/dispatch:/usr/sbin/nologin\n")
	return s
}

func (s system) write(name, text string) {
	s.t.Helper()
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o755); err != nil {
		s.t.Fatal(err)
	}
}

// expect runs shell commands among the packages' scripts, and compares the calls of the stand-ins that they caused.
func (s system) expect(commands string, calls ...string) {
	s.t.Helper()
	got := output(s.t, exec.CommandContext(s.t.Context(), testenv.Tool(s.t, "bwrap"),
		"--unshare-all", "--uid", "0", "--gid", "0", "--ro-bind", "/usr", "/usr", "--dev", "/dev",
		"--ro-bind", "/bin", "/bin", "--ro-bind", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64",
		"--bind", s.dir+"/etc", "/etc", "--bind", s.dir+"/lib", "/var/lib", "--bind", s.dir+"/run", "/run",
		"--ro-bind", s.dir+"/tools", "/tools", "--ro-bind", filepath.Join(testenv.Root(), "deploy", "packages"), "/scripts",
		"--setenv", "PATH", "/tools:/scripts:/usr/bin:/bin",
		"/bin/sh", "-exc", ": >/run/calls; { "+commands+"; } >&2; cat /run/calls"))
	if diff := cmp.Diff(strings.Join(calls, "\n"), got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", commands, diff)
	}
}

func TestAPackageLosesNothingFromInstallToRemoval(t *testing.T) {
	for manager, steps := range map[string]struct{ install, upgrade, remove string }{
		"dpkg": {
			install: "after-install configure",
			upgrade: "before-remove upgrade 2; after-remove upgrade 2; after-install configure 1",
			remove:  "before-remove remove; after-remove remove; after-remove purge",
		},
		"rpm": {
			install: "after-install 1",
			upgrade: "after-install 2; before-remove 1; after-remove 1",
			remove:  "before-remove 0; after-remove 0",
		},
	} {
		t.Run(manager, func(t *testing.T) {
			s := newSystem(t, true)
			installed := []string{"load /etc/apparmor.d/dispatchd", "daemon-reload", "try-restart dispatchd.service"}
			s.expect(steps.install, installed...)
			s.expect(`test "$(stat -c %a /var/lib/dispatch)" = 700; test "$(stat -c %a /etc/dispatch.env)" = 600`)
			s.expect("echo work >/var/lib/dispatch/data; echo KEY=1 >/etc/dispatch.env")
			s.expect(steps.upgrade+"; test -L /etc/apparmor.d/dispatchd", installed...)
			s.expect(steps.remove, "stop dispatchd.service", "--quiet disable dispatchd.service", "daemon-reload")
			s.expect("grep work /var/lib/dispatch/data; grep KEY=1 /etc/dispatch.env; test ! -L /etc/apparmor.d/dispatchd")
		})
	}
}

func TestAnOldAppArmorGetsNoProfile(t *testing.T) {
	s := newSystem(t, false)
	s.expect("after-install configure; test ! -L /etc/apparmor.d/dispatchd", "daemon-reload", "try-restart dispatchd.service")
}

func TestAPackageLeavesTheAdministratorsOwnFilesAlone(t *testing.T) {
	s := newSystem(t, true)
	s.expect("mkdir -p /etc/systemd/system; touch /etc/systemd/system/dispatchd.service; echo mine >/etc/apparmor.d/dispatchd")
	s.expect("after-install triggered; before-remove remove; grep mine /etc/apparmor.d/dispatchd", "load /etc/apparmor.d/dispatchd")
}
