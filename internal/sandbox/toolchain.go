package sandbox

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// locators maps the variable that names a toolchain's root to its default below the user's home. Folders that also
// hold credentials, such as ~/.cargo and ~/.m2, do not belong here.
var locators = map[string]string{
	"GOROOT": "", "JAVA_HOME": "", "DOTNET_ROOT": "",
	"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv", "RBENV_ROOT": ".rbenv", "NODENV_ROOT": ".nodenv",
	"GOENV_ROOT": ".goenv", "VOLTA_HOME": ".volta", "ASDF_DATA_DIR": ".asdf", "MISE_DATA_DIR": ".local/share/mise",
}

var (
	// siblings are what the programs of a bin folder use from beside it. The rest of "ssl" may be private keys.
	siblings = []string{"lib", "lib64", "libexec", "include", "share", "boot", "opt", "Cellar", "pyvenv.cfg",
		"ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"}
	// distributionMarks identify Go and Java installations, which are needed whole.
	distributionMarks = []string{"pkg/tool", "lib/jvm.cfg", "jre/lib/rt.jar"}
	// sharedFolders hold other people's files or live sockets, and are no toolchain even when on the PATH.
	sharedFolders = []string{"/tmp", "/var/tmp", "/var/lib", "/run/user", "/home", "/mnt", "/media", "/srv"}
	// reservedFolders are the sandbox's own, to any depth.
	reservedFolders = []string{"/proc", "/sys", "/dev", "/etc"}
)

func toolchainRoots() map[string]string {
	roots := map[string]string{}
	for key, fallback := range locators {
		root := os.Getenv(key)
		if root == "" && fallback != "" {
			root = filepath.Join(os.Getenv("HOME"), fallback)
		}
		if filepath.IsAbs(root) && exists(root) {
			roots[key] = filepath.Clean(root)
		}
	}
	return roots
}

// view is the part of the host that every sandbox sees, read-only.
type view struct {
	mounts  []mount
	dataDir string
	homes   []string
	// blanks are files that appear empty.
	blanks []string
}

func (v *view) add(kind mountKind, source, path string) {
	v.mounts = append(v.mounts, mount{kind, source, path})
}

func (v *view) private() []string { return append(slices.Clone(v.homes), v.dataDir) }

// shows reports whether a mount reaches path with no private folder in between.
func (v *view) shows(path string) bool {
	return slices.ContainsFunc(v.mounts, func(m mount) bool {
		return within(m.path, path) && !slices.ContainsFunc(v.private(), func(private string) bool {
			return within(m.path, private) && within(private, path)
		})
	})
}

// mayShow takes a path without links.
func (v *view) mayShow(path string) bool {
	guarded := slices.Concat(v.private(), sharedFolders)
	for _, home := range v.homes {
		guarded = append(guarded, home+"/.local/share", home+"/.config", home+"/.ssh", home+"/.cargo")
	}
	return !slices.ContainsFunc(guarded, func(folder string) bool { return within(path, folder) }) &&
		!slices.ContainsFunc(reservedFolders, func(folder string) bool { return within(folder, path) }) &&
		!within(v.dataDir, path)
}

func (v *view) addToolchains() {
	found := toolchains{view: v, paths: slices.Collect(maps.Values(toolchainRoots())), seen: map[string]bool{}}
	for _, folder := range searchPath() {
		found.addFolder(folder)
	}
	// Parents go first, so that what they already show needs no mount of its own.
	slices.SortFunc(found.paths, func(a, b string) int { return cmp.Compare(resolved(a), resolved(b)) })
	paths := slices.DeleteFunc(found.paths, func(path string) bool { return !exists(path) || !v.mayShow(resolved(path)) })
	for _, path := range paths {
		if target := resolved(path); !v.shows(target) {
			v.add(bindOptional, target, target)
		}
	}
	slices.Sort(paths)
	for _, path := range paths {
		if !v.shows(path) {
			v.add(symlink, resolved(path), path)
		}
	}
}

// toolchains collects the paths that the programs on the PATH need.
type toolchains struct {
	view  *view
	paths []string
	seen  map[string]bool
}

func (t *toolchains) addFolder(folder string) {
	t.paths = append(t.paths, folder)
	folder = resolved(folder)
	if t.seen[folder] || !t.view.mayShow(folder) {
		return
	}
	t.seen[folder] = true
	if prefix := filepath.Dir(folder); filepath.Base(folder) == "bin" && !slices.Contains(t.view.homes, prefix) {
		t.addPrefix(prefix)
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return // A PATH may name folders that are missing or closed to this user.
	}
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			t.addLinked(filepath.Join(folder, entry.Name()))
		}
	}
}

func (t *toolchains) addPrefix(prefix string) {
	if slices.ContainsFunc(distributionMarks, func(mark string) bool { return exists(filepath.Join(prefix, mark)) }) {
		t.paths = append(t.paths, prefix)
	}
	for _, name := range siblings {
		t.paths = append(t.paths, filepath.Join(prefix, name))
	}
}

// addLinked follows a link to a program, and takes the program's package with it.
func (t *toolchains) addLinked(link string) {
	info, err := os.Stat(link)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	program := resolved(link)
	if t.view.shows(program) {
		return
	}
	if next, err := os.Readlink(link); err == nil && filepath.IsAbs(next) {
		t.paths = append(t.paths, filepath.Clean(next))
	}
	if before, _, found := strings.Cut(program, "/node_modules/"); found {
		t.paths = append(t.paths, before+"/node_modules")
	} else if folder := filepath.Dir(program); filepath.Base(folder) == "bin" {
		t.addFolder(folder)
	} else {
		t.paths = append(t.paths, program)
	}
}
