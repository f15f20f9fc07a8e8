package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/team"
	"golang.org/x/net/idna"
)

// defaults are the public registries and git hosts, with the hosts that they redirect downloads to.
var defaults = []string{
	"proxy.golang.org", "storage.googleapis.com", "sum.golang.org", "golang.org", "go.dev", "go.googlesource.com", "gopkg.in",
	"registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "nodejs.org",
	"pypi.org", "pypi.python.org", "files.pythonhosted.org",
	"crates.io", "index.crates.io", "static.crates.io",
	"repo.maven.apache.org", "repo1.maven.org",
	"services.gradle.org", "downloads.gradle.org", "plugins.gradle.org", "plugins-artifacts.gradle.org",
	"rubygems.org", "index.rubygems.org",
	"github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com", "objects.githubusercontent.com",
	"release-assets.githubusercontent.com", "github-cloud.githubusercontent.com",
	"gitlab.com", "bitbucket.org", "codeberg.org",
}

// target is a host, in the one spelling that rules are compared in, and a port.
type target struct {
	host string
	port uint16
}

func (t target) address() string { return net.JoinHostPort(t.host, strconv.Itoa(int(t.port))) }

// String returns the shortest entry that allows the target.
func (t target) String() string {
	if t.port == 80 || t.port == 443 {
		return t.host
	}
	return t.address()
}

var (
	hostnames = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())
	hostname  = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)
	// numeric matches what some resolvers read as an address: 2130706433, 0x7f.1, 0177.0.0.1.
	numeric = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

const maxHost = 253

func canonicalHost(host string) (string, error) {
	if len(host) > 4*maxHost {
		return "", errors.New("the host name is too long")
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	name, err := hostnames.ToASCII(host)
	name = strings.TrimSuffix(name, ".")
	if err != nil || len(name) > maxHost || !hostname.MatchString(name) {
		return "", errors.New("this is not a host name")
	}
	if _, err := netip.ParseAddr(name); err != nil && numeric.MatchString(name) {
		return "", errors.New("an IPv4 address must be written as four decimal numbers")
	}
	return name, nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("the port must be a number from 1 to 65535")
	}
	return uint16(port), nil
}

func parseTarget(host, port string) (target, error) {
	name, err := canonicalHost(host)
	if err != nil {
		return target{}, err
	}
	number, err := parsePort(port)
	return target{name, number}, err
}

// rule is one entry of a list. Its host may be "*" or start with "*.", and its port is 0 if it names none.
type rule target

// CheckEntry reports what is wrong with an entry of network.allow or network.deny.
func CheckEntry(entry string) error {
	_, err := parseRule(entry)
	return err
}

func parseRule(entry string) (rule, error) {
	r, err := splitRule(strings.TrimSpace(entry))
	if err != nil {
		return rule{}, fmt.Errorf("network entry %q: %w; write it like example.com, *.example.com or example.com:8443", entry, err)
	}
	return r, nil
}

func splitRule(entry string) (r rule, err error) {
	if strings.Contains(entry, "/") {
		return r, errors.New("a URL or an address range is not a host")
	}
	if host, port, splitErr := net.SplitHostPort(entry); splitErr == nil {
		if r.port, err = parsePort(port); err != nil {
			return r, err
		}
		entry = host
	} else if strings.HasPrefix(entry, "[") && strings.HasSuffix(entry, "]") {
		entry = entry[1 : len(entry)-1]
	}
	if entry == "*" {
		r.host = entry
		return r, nil
	}
	name, wild := strings.CutPrefix(entry, "*.")
	if r.host, err = canonicalHost(name); err != nil || !wild {
		return r, err
	}
	if _, err := netip.ParseAddr(r.host); err == nil {
		return r, errors.New("an address cannot have a wildcard")
	}
	r.host = "*." + r.host
	return r, nil
}

func (r rule) covers(host string) bool {
	suffix, wild := strings.CutPrefix(r.host, "*")
	return r.host == host || wild && strings.HasSuffix(host, suffix)
}

func (r rule) allows(t target) bool {
	return r.covers(t.host) && (r.port == t.port || r.port == 0 && (t.port == 80 || t.port == 443))
}

func (r rule) denies(t target) bool { return r.covers(t.host) && (r.port == t.port || r.port == 0) }

// rules are all the lists of a run.
type rules struct {
	allow, deny []rule
	// broken closes the network, since an entry that cannot be read might have been meant to deny.
	broken error
}

func newRules(mirrors []Mirror, lists []team.Network) rules {
	var all rules
	for _, m := range mirrors {
		all.allow = append(all.allow, rule(m.target))
	}
	add := func(to *[]rule, entries []string) {
		for _, entry := range entries {
			r, err := parseRule(entry)
			*to, all.broken = append(*to, r), errors.Join(all.broken, err)
		}
	}
	for _, list := range lists {
		add(&all.allow, list.Allow)
		add(&all.deny, list.Deny)
	}
	return all
}

const where = "of the workspace or the agent in the team file"

// judge returns why the target is refused, or else whether it is listed by its own name, and so may be private.
func (all rules) judge(t target) (named bool, reason string) {
	switch {
	case all.broken != nil:
		return false, all.broken.Error()
	case slices.ContainsFunc(all.deny, func(r rule) bool { return r.denies(t) }):
		return false, "it is denied. Remove it from `network.deny` " + where + ", which wins over `network.allow`"
	case slices.ContainsFunc(all.allow, func(r rule) bool { return r.host == t.host && r.allows(t) }):
		return true, ""
	case slices.ContainsFunc(all.allow, func(r rule) bool { return r.allows(t) }),
		slices.Contains(defaults, t.host) && rule{host: t.host}.allows(t):
		return false, ""
	}
	return false, fmt.Sprintf("it is not on the allow-list. Add %q to `network.allow` %s", t, where)
}
