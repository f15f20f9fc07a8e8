// Package netrule decides which hosts a run may connect to, from the network.allow and
// network.deny lists of the team file. It does no I/O: the egress proxy enforces its decisions.
package netrule

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/team"
)

// defaultHosts are allowed for every run: the public package registries and git hosts, and the hosts that they redirect downloads to.
var defaultHosts = []string{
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

// whereToEdit ends the messages that tell the user which list to change.
const whereToEdit = "of the workspace or the agent in the team file"

// Rules holds all the lists that apply to one run.
type Rules struct {
	allow, deny []rule
	// invalid holds the errors of entries that could not be parsed. If it is set,
	// every target is refused, because such an entry might have been meant to deny.
	invalid error
}

// New combines the lists of a run. The mirrors are allowed as if a list named them.
func New(mirrors []Target, lists []team.Network) Rules {
	var rules Rules
	for _, mirror := range mirrors {
		rules.allow = append(rules.allow, rule{host: mirror.Host, port: mirror.Port})
	}
	for _, list := range lists {
		allow, allowErr := parseRules(list.Allow)
		deny, denyErr := parseRules(list.Deny)
		rules.allow = append(rules.allow, allow...)
		rules.deny = append(rules.deny, deny...)
		rules.invalid = errors.Join(rules.invalid, allowErr, denyErr)
	}
	return rules
}

// Decision is what the rules say about a target.
type Decision struct {
	// Refusal tells the user why the target is refused, and what to change. It is empty if the target is allowed.
	Refusal string
	// MayBePrivate is set if an entry names the host exactly. Only then may the host have a private
	// address: a wildcard or a default must not open the way into the server's own network.
	MayBePrivate bool
}

// Decide judges a target. A denial in any list wins over an allowance in any other.
func (rules Rules) Decide(target Target) Decision {
	if rules.invalid != nil {
		return Decision{Refusal: rules.invalid.Error()}
	}
	for _, entry := range rules.deny {
		if entry.denies(target) {
			return Decision{Refusal: "it is denied. Remove it from `network.deny` " + whereToEdit + ", which wins over `network.allow`"}
		}
	}
	allowed := target.onWebPort() && slices.Contains(defaultHosts, target.Host)
	for _, entry := range rules.allow {
		if !entry.allows(target) {
			continue
		}
		if entry.host == target.Host {
			return Decision{MayBePrivate: true}
		}
		allowed = true
	}
	if !allowed {
		return Decision{Refusal: fmt.Sprintf("it is not on the allow-list. Add %q to `network.allow` %s", target, whereToEdit)}
	}
	return Decision{}
}

// PrivateRemedy tells the user how to allow a target that turned out to have only private addresses.
func PrivateRemedy(target Target) string {
	return fmt.Sprintf("Add exactly %q to `network.allow` %s", target, whereToEdit)
}

// CheckEntry returns an error if an entry of network.allow or network.deny is not valid.
func CheckEntry(entry string) error {
	_, err := parseRules([]string{entry})
	return err
}

// rule is one entry of a list.
type rule struct {
	// host is a canonical host, or "*", or "*." followed by a canonical name.
	host string
	// port is zero if the entry names none.
	port uint16
}

// parseRules returns the valid entries, and the errors of all the others.
func parseRules(entries []string) ([]rule, error) {
	var rules []rule
	var errs []error
	for _, entry := range entries {
		parsed, err := parseRule(strings.TrimSpace(entry))
		if err != nil {
			errs = append(errs, fmt.Errorf("network entry %q: %w; write it like example.com, *.example.com or example.com:8443", entry, err))
			continue
		}
		rules = append(rules, parsed)
	}
	return rules, errors.Join(errs...)
}

func parseRule(entry string) (rule, error) {
	if strings.Contains(entry, "/") {
		return rule{}, errors.New("a URL or an address range is not a host")
	}
	pattern, port, err := splitEntry(entry)
	if err != nil {
		return rule{}, err
	}
	if pattern == "*" {
		return rule{host: pattern, port: port}, nil
	}
	name, wildcard := strings.CutPrefix(pattern, "*.")
	host, err := canonicalHost(name)
	if err != nil {
		return rule{}, err
	}
	if wildcard {
		if isAddress(host) {
			return rule{}, errors.New("an address cannot have a wildcard")
		}
		host = "*." + host
	}
	return rule{host: host, port: port}, nil
}

// splitEntry separates an entry's optional port from its host, and removes the brackets of an IPv6 address.
func splitEntry(entry string) (host string, port uint16, err error) {
	if host, portText, err := net.SplitHostPort(entry); err == nil {
		port, err := parsePort(portText)
		return host, port, err
	}
	if strings.HasPrefix(entry, "[") && strings.HasSuffix(entry, "]") {
		return entry[1 : len(entry)-1], 0, nil
	}
	return entry, 0, nil
}

func (r rule) matchesHost(host string) bool {
	if suffix, wildcard := strings.CutPrefix(r.host, "*"); wildcard {
		return strings.HasSuffix(host, suffix)
	}
	return r.host == host
}

// allows applies the rule as an entry of an allow-list, where no port means ports 80 and 443 only.
func (r rule) allows(target Target) bool {
	if r.port == 0 {
		return r.matchesHost(target.Host) && target.onWebPort()
	}
	return r.matchesHost(target.Host) && r.port == target.Port
}

// denies applies the rule as an entry of a deny-list, where no port means every port.
func (r rule) denies(target Target) bool {
	return r.matchesHost(target.Host) && (r.port == 0 || r.port == target.Port)
}
