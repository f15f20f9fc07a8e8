package policy

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// place is where a path lies, as far as can be told without the file system.
type place int

const (
	// harmless is a scratch folder, a stream, or a path that is known only at run time.
	harmless place = iota
	worktree
	outside
)

// maxPathBytes is Linux's own limit. It keeps a long run of cd commands cheap.
const maxPathBytes = 4096

var (
	alwaysScratch = []string{
		"/tmp", "/var/tmp", "/private/tmp", "/dev/shm", "/dev/null", "/dev/zero", "/dev/stdout", "/dev/stderr",
		"/dev/tty", "/dev/fd", "/proc/self/fd", "/dev/tcp", "/dev/udp",
	}
	secretNames = []string{
		".env", ".env.*", "*.env", ".envrc", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "id_rsa", "id_dsa", "id_ecdsa",
		"id_ed25519", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", "credentials", "credentials.json",
		"credentials.toml", "secrets.json", "secrets.yaml", "secrets.yml",
	}
	secretFolders  = []string{".ssh", ".aws", ".gnupg", ".kube"}
	publicSuffixes = []string{".example", ".sample", ".template", ".dist", ".pub"}
)

// read notes that the part names a file.
func (p *part) read(name string) {
	name = strings.ToLower(name)
	if slices.Contains(publicSuffixes, path.Ext(name)) {
		return
	}
	base := path.Base(name)
	if slices.ContainsFunc(secretNames, func(pattern string) bool { return globs(pattern, base) }) ||
		slices.ContainsFunc(strings.Split(name, "/"), func(folder string) bool { return slices.Contains(secretFolders, folder) }) {
		p.add(SecretAccess)
	}
}

// write notes that the part changes or removes something in a place.
func (p *part) write(where place) {
	p.changesWorktree = p.changesWorktree || where == worktree
	if where == outside {
		p.add(FileWriteOutsideWorktree)
	}
}

func globs(pattern, name string) bool {
	matched, err := path.Match(pattern, name)
	return err == nil && matched
}

func (ctx Context) home() string { return cmp.Or(ctx.Home, unknown) }

func (ctx Context) expandHome(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return ctx.home() + name[1:]
	}
	return name
}

// resolve makes name absolute. The result ends at its first unknown piece.
func resolve(dir, name string) string {
	if !path.IsAbs(name) && !strings.HasPrefix(name, unknown) {
		name = cmp.Or(dir, ".") + "/" + name
	}
	known, _, partial := strings.Cut(name, unknown)
	if partial {
		known += unknown
	}
	return path.Clean(known)
}

// locate finds the innermost worktree or scratch folder that holds name.
func (ctx Context) locate(dir, name string) place {
	full, workDir := resolve(dir, name), path.Clean(ctx.Dir)
	// With several worktrees the working directory holds them all, and stands for them.
	if full == workDir || full == path.Join(workDir, unknown) {
		return worktree
	}
	roots := ctx.Roots
	if len(roots) == 0 {
		roots = []string{workDir}
	}
	known, partial := strings.CutSuffix(full, unknown)
	where, longest := outside, -1
	for i, folder := range slices.Concat(roots, ctx.Scratch, alwaysScratch) {
		folder = path.Clean(folder)
		isRoot := i < len(roots)
		switch {
		case len(folder) <= longest:
		case isRoot && holds(folder, full):
			where, longest = worktree, len(folder)
		case !isRoot && strings.HasPrefix(full+"/", folder+"/"):
			where, longest = harmless, len(folder)
		case where == outside && partial && strings.HasPrefix(folder, known):
			where = harmless
		}
	}
	return where
}

// holds reports whether name, which may be a glob, lies in the folder.
func holds(folder, name string) bool {
	if folder == "." {
		return !path.IsAbs(name) && !strings.HasPrefix(name+"/", "../") && name != unknown
	}
	depth := strings.Count(folder, "/") + 1
	pieces := strings.SplitN(name, "/", depth+1)
	head := strings.Join(pieces[:min(depth, len(pieces))], "/")
	return head == folder || globs(head, folder)
}
