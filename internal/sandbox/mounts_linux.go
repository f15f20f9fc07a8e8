package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	// ownFolder holds what Dispatch itself brings into a sandbox.
	ownFolder = "/.dispatch"
	// accountHome is a symlink to $HOME, for programs such as Java that read the home folder from /etc/passwd.
	accountHome = ownFolder + "/home"
)

var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store",
	"/opt/google/chrome", "/var/cache/fontconfig", "/var/lib/texmf"}

// etcPatterns are the parts of /etc that programs need and that hold no secrets.
var etcPatterns = []string{
	"alternatives", "ld.so.cache", "ld-musl-*", "localtime", "os-release", "protocols", "services", "mime.types",
	"terminfo", "fonts", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted",
	"pki/tls/certs", "pki/ca-trust", "crypto-policies", "java", "java-*", "maven/m2.conf", "maven/logging", "python3*",
	"debian_version", "timezone", "perl", "php", "R", "texmf", "xml", "ImageMagick-*", "paperspecs", "papersize",
	"chromium", "chromium.d", "firefox", "firefox-esr",
}

// insideIDs returns the user and the group of a sandbox's processes. They are never root's, which programs such as PostgreSQL and Chromium refuse.
func insideIDs() (uid, gid int) {
	if os.Getuid() == 0 {
		return rootsStandIn, rootsStandIn
	}
	return os.Getuid(), os.Getgid()
}

// buildView works out the mounts that every sandbox shares.
func (s *Sandbox) buildView() error {
	uid, gid := insideIDs()
	for _, file := range []struct{ name, content string }{
		{"passwd", fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", userName, uid, gid, accountHome)},
		{"group", fmt.Sprintf("%s:x:%d:\n", userName, gid)},
		{"hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
	} {
		if err := s.writeOwnFile(file.name, file.content); err != nil {
			return err
		}
		s.view.add(bindReadOnly, s.ownFile(file.name), "/etc/"+file.name)
	}
	for _, folder := range systemFolders {
		if target, err := os.Readlink(folder); err == nil {
			s.view.add(symlink, target, folder)
		} else if exists(folder) {
			s.view.add(bindReadOnly, folder, folder)
		}
	}
	for _, pattern := range etcPatterns {
		matches, err := filepath.Glob("/etc/" + pattern)
		if err != nil {
			return err
		}
		for _, path := range matches {
			s.view.add(bindOptional, path, path)
		}
	}
	s.view.addToolchains()
	// npm's machine-wide settings are in /usr, and may hold a registry's token.
	s.view.blanks = []string{"/usr/etc/npmrc", "/usr/local/etc/npmrc"}
	if root := toolchainRoots()["PYENV_ROOT"]; root != "" {
		// This hook makes every `pip install` exit with 1 if pyenv's own folder is read-only.
		s.view.blanks = append(s.view.blanks, root+"/pyenv.d/exec/pip-rehash.bash")
	}
	return s.writeOwnFile("blank", "")
}

// tempIsTmp reports whether p.Temp can be mounted as /tmp. It cannot if there are mount points below /tmp, because the agent
// could then replace them with symlinks. In that case /tmp is a tmpfs.
func (s *Sandbox) tempIsTmp(p Policy) bool {
	return p.Temp != "" && !slices.ContainsFunc(s.mounts(p), func(m mount) bool { return within("/tmp", m.path) })
}

// mounts returns all the mounts for a policy, parents before their children. It masks each private folder that another mount
// would otherwise show.
func (s *Sandbox) mounts(p Policy) []mount {
	mounts := slices.Clone(s.view.mounts)
	for _, path := range s.view.blanks {
		path = resolved(path)
		if exists(path) && s.view.shows(path) {
			mounts = append(mounts, mount{bindReadOnly, s.ownFile("blank"), path})
		}
	}
	if p.Home != "" {
		mounts = append(mounts, mount{symlink, s.HomeInside(p), accountHome})
	}
	for _, path := range p.writable() {
		mounts = append(mounts, p.writableMount(path))
	}
	for _, path := range p.ReadOnly {
		mounts = append(mounts, mount{bindReadOnly, path, filepath.Clean(path)})
	}
	for _, m := range slices.Clone(mounts) {
		if second := p.Alias.Inside(m.path); second != m.path {
			mounts = append(mounts, mount{m.kind, m.source, second})
		}
	}
	for _, private := range s.view.private() {
		// A private folder below /tmp is also masked if it leads to a mount point. The folders on the way would
		// otherwise be writable, and stray writes there would seem to succeed.
		covered := func(m mount) bool {
			leadsToMount := within("/tmp", private) && within(private, m.path)
			return m.kind != symlink && (within(m.path, private) || leadsToMount)
		}
		named := func(m mount) bool { return m.path == private }
		if slices.ContainsFunc(mounts, covered) && !slices.ContainsFunc(mounts, named) {
			mounts = append(mounts, mount{kind: mask, path: private})
		}
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return cmp.Compare(len(a.path), len(b.path)) })
	return mounts
}

// writableMount returns the mount of one writable path.
func (p Policy) writableMount(path string) mount {
	substitute, found := p.substitute(path)
	switch {
	case !found:
		return mount{bindWritable, path, filepath.Clean(path)}
	case substitute.OverlayWork != "":
		return mount{overlay, path, filepath.Clean(path)}
	}
	return mount{bindWritable, substitute.Folder, filepath.Clean(path)}
}

func (p Policy) substitute(path string) (Substitute, bool) {
	for _, substitute := range p.Substitutes {
		if substitute.Path == path {
			return substitute, true
		}
	}
	return Substitute{}, false
}

// arguments returns bubblewrap's options for the policy. They never include the environment, which holds secrets, because
// any user can read a process's arguments.
func (s *Sandbox) arguments(p Policy) []string {
	args := []string{"--unshare-all", "--cap-drop", "ALL", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"}
	if os.Getuid() == 0 {
		id := strconv.Itoa(rootsStandIn)
		args = append(args, "--unshare-user", "--uid", id, "--gid", id)
	}
	if s.tempIsTmp(p) {
		args = append(args, "--bind", p.Temp, "/tmp")
	} else {
		args = append(args, "--tmpfs", "/tmp")
	}
	// A mask is made read-only last, after the mount points inside it have been created.
	var seal []string
	for _, m := range s.mounts(p) {
		switch m.kind {
		case mask:
			args = append(args, string(mask), m.path)
			seal = append(seal, "--remount-ro", m.path)
		case overlay:
			layer, _ := p.substitute(m.source)
			args = append(args, "--overlay-src", m.source, string(overlay), layer.Folder, layer.OverlayWork, m.path)
		default:
			args = append(args, string(m.kind), m.source, m.path)
		}
	}
	return append(append(args, seal...), "--remount-ro", "/")
}
