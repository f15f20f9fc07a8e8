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

// locators maps each variable that names a toolchain's root to that root's default place in the user's home. Folders that
// also hold credentials, such as ~/.cargo and ~/.m2, must not be added.
var locators = map[string]string{
	"GOROOT": "", "JAVA_HOME": "", "DOTNET_ROOT": "",
	"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv", "RBENV_ROOT": ".rbenv", "NODENV_ROOT": ".nodenv",
	"GOENV_ROOT": ".goenv", "VOLTA_HOME": ".volta", "ASDF_DATA_DIR": ".asdf", "MISE_DATA_DIR": ".local/share/mise",
	"PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
}

var (
	// siblings are the paths beside a bin folder that its programs use. Only parts of "ssl" are listed, since the rest may
	// be private keys.
	siblings = []string{"lib", "lib64", "libexec", "include", "share", "boot", "opt", "Cellar", "pyvenv.cfg",
		"ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"}
	// distributionMarks are paths that identify a Go or Java installation, which must be mounted whole.
	distributionMarks = []string{"pkg/tool", "lib/jvm.cfg", "jre/lib/rt.jar"}
	// sharedFolders hold other people's files or live sockets. They are never mounted whole, even if they are on the PATH.
	sharedFolders = []string{"/tmp", "/var/tmp", "/var/lib", "/run/user", "/home", "/mnt", "/media", "/srv"}
	// reservedFolders are provided by the sandbox itself. No toolchain is mounted from anywhere below them.
	reservedFolders = []string{"/proc", "/sys", "/dev", "/etc"}
)

// toolchainRoots returns the root of each toolchain that exists on this host, by the variable that names it.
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
	// blanks are files inside the mounts that a sandbox sees as empty, because they hold secrets or would break a tool.
	blanks []string
}

func (v *view) add(kind mountKind, source, path string) {
	v.mounts = append(v.mounts, mount{kind, source, path})
}

// private returns the folders that a sandbox must not see as a whole: the user's homes and the data folder.
func (v *view) private() []string { return append(slices.Clone(v.homes), v.dataDir) }

// shows reports whether path is visible in a sandbox: a mount contains it, and no private folder lies between the two.
func (v *view) shows(path string) bool {
	return slices.ContainsFunc(v.mounts, func(m mount) bool {
		return within(m.path, path) && !slices.ContainsFunc(v.private(), func(private string) bool {
			return within(m.path, private) && within(private, path)
		})
	})
}

// mayShow reports whether it is safe to mount path, which must have its symlinks resolved, in every sandbox.
func (v *view) mayShow(path string) bool {
	guarded := slices.Concat(v.private(), sharedFolders)
	for _, home := range v.homes {
		guarded = append(guarded, home+"/.local/share", home+"/.config", home+"/.ssh", home+"/.cargo")
	}
	containsGuarded := slices.ContainsFunc(guarded, func(folder string) bool { return within(path, folder) })
	inReserved := slices.ContainsFunc(reservedFolders, func(folder string) bool { return within(folder, path) })
	return !containsGuarded && !inReserved && !within(v.dataDir, path)
}

// addToolchains mounts what the programs on the PATH need, and recreates the symlinks by which they are reached.
func (v *view) addToolchains() {
	found := toolchains{view: v, paths: slices.Collect(maps.Values(toolchainRoots())), seen: map[string]bool{}}
	for _, folder := range searchPath() {
		found.addFolder(folder)
	}
	// Parents are mounted first, so that a path inside one needs no mount of its own.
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

// addFolder adds a folder of programs, the installation around it, and the targets of its symlinks.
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

// addPrefix adds what programs need from the folder above their bin folder.
func (t *toolchains) addPrefix(prefix string) {
	if slices.ContainsFunc(distributionMarks, func(mark string) bool { return exists(filepath.Join(prefix, mark)) }) {
		t.paths = append(t.paths, prefix)
	}
	for _, name := range siblings {
		t.paths = append(t.paths, filepath.Join(prefix, name))
	}
}

// addLinked adds the program that a symlink leads to, together with the package that it is part of.
func (t *toolchains) addLinked(link string) {
	info, err := os.Stat(link)
	isProgram := err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
	if !isProgram {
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
