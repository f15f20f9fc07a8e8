package policy

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// zone says where a path lies, as far as can be told without the file system. Zones are ordered from the least sensitive to the most.
type zone int

const (
	// harmless is a scratch folder, a stream, or a path that is known only at run time.
	harmless zone = iota
	// worktree is any of the run's worktrees.
	worktree
	// outside is everywhere else.
	outside
)

// maxPathBytes is Linux's limit on a path. Tracking no longer ones keeps a long series of cd commands cheap to analyse.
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

// noteName records that the part mentions a file, which counts as SecretAccess if the file is one that usually holds secrets.
func (p *part) noteName(name string) {
	name = strings.ToLower(name)
	if slices.Contains(publicSuffixes, path.Ext(name)) {
		return
	}
	base := path.Base(name)
	secretName := slices.ContainsFunc(secretNames, func(pattern string) bool { return globMatches(pattern, base) })
	secretFolder := slices.ContainsFunc(strings.Split(name, "/"), func(folder string) bool { return slices.Contains(secretFolders, folder) })
	if secretName || secretFolder {
		p.add(SecretAccess)
	}
}

// notePath records that the part mentions a file, whose name may be relative to dir.
func (p *part) notePath(dir, name string) {
	if len(name) <= maxPathBytes {
		p.paths = append(p.paths, resolve(dir, name))
	}
}

// noteWrite records that the part changes or removes something in a zone.
func (p *part) noteWrite(where zone) {
	p.changesWorktree = p.changesWorktree || where == worktree
	if where == outside {
		p.add(FileWriteOutsideWorktree)
	}
}

func globMatches(pattern, name string) bool {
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

// resolve joins a relative name to dir, and cleans the result. If the path has an unknown piece, it is cut off after the first one.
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

// locate returns the zone of a file, whose name may be relative to dir. If several worktrees
// or scratch folders contain the file, the innermost one decides.
func (ctx Context) locate(dir, name string) zone {
	full := resolve(dir, name)
	workDir := path.Clean(ctx.Dir)
	// The working directory counts as a worktree, even when it is only the folder that holds several of them.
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
			// A folder that is further in has matched already.
		case isRoot && contains(folder, full):
			where = worktree
			longest = len(folder)
		case !isRoot && strings.HasPrefix(full+"/", folder+"/"):
			where = harmless
			longest = len(folder)
		case where == outside && partial && strings.HasPrefix(folder, known):
			// The unknown rest of the path might lead into this folder, so the path is not certain to be outside.
			where = harmless
		}
	}
	return where
}

// contains reports whether a path, which may be a glob, lies in the folder.
func contains(folder, name string) bool {
	if folder == "." {
		return !path.IsAbs(name) && !strings.HasPrefix(name+"/", "../") && name != unknown
	}
	depth := strings.Count(folder, "/") + 1
	pieces := strings.SplitN(name, "/", depth+1)
	head := strings.Join(pieces[:min(depth, len(pieces))], "/")
	return head == folder || globMatches(head, folder)
}
