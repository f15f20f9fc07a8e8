package sandbox

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed seatbelt.sb
var seatbeltBase string

// profile builds a Seatbelt profile. Paths are passed to it as parameters, so that no path can be read as a rule.
type profile struct {
	rules strings.Builder
	paths []string
}

// filter returns an expression that matches path, as a "literal" or a "subpath".
func (f *profile) filter(kind, path string) string {
	i := slices.Index(f.paths, path)
	if i < 0 {
		i = len(f.paths)
		f.paths = append(f.paths, path)
	}
	return fmt.Sprintf(`(%s (param "P%d"))`, kind, i)
}

func (f *profile) rule(words ...string) { f.rules.WriteString("(" + strings.Join(words, " ") + ")\n") }

// seatbeltArguments returns sandbox-exec's options for the policy. Seatbelt judges a path by where its symlinks lead, so
// resolve must resolve those.
func seatbeltArguments(v view, p Policy, resolve func(string) string) ([]string, error) {
	var f profile
	grants := seatbeltGrants(v, p, resolve)
	for _, m := range grants {
		switch m.kind {
		case symlink:
			// Its target has a rule of its own.
		case mask:
			f.rule("deny file-read* file-write*", f.filter("subpath", m.source))
		case bindWritable:
			f.rule("allow file-read* file-write*", f.filter("subpath", m.source))
		default:
			f.rule("allow file-read*", f.filter("subpath", m.source))
			f.rule("deny file-write*", f.filter("subpath", m.source))
		}
	}
	// Programs stat every folder and symlink on the way to a file, so metadata is readable everywhere outside the private
	// folders. Inside them, it is readable only for the folders that lead to a granted path.
	public := "allow file-read-metadata (require-all"
	for _, private := range v.private() {
		public += " (require-not " + f.filter("subpath", private) + ")"
	}
	f.rule(public + ")")
	for _, step := range stepsTo(grants) {
		inside := func(top string) bool { return within(top, step) }
		if slices.ContainsFunc(v.private(), inside) {
			f.rule("allow file-read-metadata", f.filter("literal", step))
		}
		// Inside a writable folder, the agent must not be able to move such a path away from its rule, or replace it with a
		// symlink. On Linux, being a mount point protects it in the same way.
		if slices.ContainsFunc(grants, func(m mount) bool { return m.kind == bindWritable && inside(m.source) }) {
			f.rule("deny file-write-unlink", f.filter("literal", step))
		}
	}
	if p.Gateway != "" {
		address, err := netip.ParseAddrPort(p.Gateway)
		isLoopbackPort := err == nil && address.Addr().IsLoopback() && address.Port() != 0
		if !isLoopbackPort {
			return nil, fmt.Errorf("the gateway's address %q is not a port on loopback", p.Gateway)
		}
		f.rule("allow network-outbound", fmt.Sprintf(`(remote tcp "localhost:%d")`, address.Port()))
		// Go programs, such as gh, can verify a server's certificate only through this service.
		f.rule("allow mach-lookup", `(global-name "com.apple.trustd.agent")`)
	}
	for _, port := range p.Ports {
		f.rule("allow network-outbound", fmt.Sprintf(`(remote tcp "localhost:%d")`, port))
		f.rule("allow network-bind network-inbound", fmt.Sprintf(`(local tcp "localhost:%d")`, port))
	}
	args := []string{"-p", seatbeltBase + f.rules.String()}
	for i, path := range f.paths {
		args = append(args, fmt.Sprintf("-DP%d=%s", i, path))
	}
	return args, nil
}

// seatbeltGrants returns the paths that get a rule, parents before their children, since later rules win. Each source is the
// path with its symlinks resolved.
func seatbeltGrants(v view, p Policy, resolve func(string) string) []mount {
	grants := slices.Clone(v.mounts)
	add := func(kind mountKind, paths []string) {
		for _, path := range paths {
			grants = append(grants, mount{kind, resolve(path), filepath.Clean(path)})
		}
	}
	add(mask, slices.Concat(v.private(), v.blanks))
	add(bindWritable, p.writable())
	add(bindReadOnly, p.ReadOnly)
	slices.SortStableFunc(grants, func(a, b mount) int { return cmp.Compare(len(a.source), len(b.source)) })
	return grants
}

// stepsTo returns the granted paths and all the folders above them.
func stepsTo(grants []mount) []string {
	steps := map[string]bool{}
	for _, m := range grants {
		for _, path := range []string{m.source, m.path} {
			for ; m.kind != mask && !steps[path]; path = filepath.Dir(path) {
				steps[path] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(steps))
}
