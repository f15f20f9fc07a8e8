package netrule

import (
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// Target is a host and a port that an agent wants to reach.
type Target struct {
	// Host is in canonical form, so that no other spelling of it can slip past a rule.
	Host string
	Port uint16
}

// ParseTarget validates a host and a port, and puts the host in canonical form.
func ParseTarget(host, port string) (Target, error) {
	name, err := canonicalHost(host)
	if err != nil {
		return Target{}, err
	}
	number, err := parsePort(port)
	if err != nil {
		return Target{}, err
	}
	return Target{Host: name, Port: number}, nil
}

// Address returns the target as HOST:PORT.
func (t Target) Address() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// String returns the shortest allow-list entry that permits the target.
func (t Target) String() string {
	if t.onWebPort() {
		return t.Host
	}
	return t.Address()
}

func (t Target) onWebPort() bool { return t.Port == 80 || t.Port == 443 }

// maxHostBytes is the length of the longest DNS name.
const maxHostBytes = 253

var (
	idnaProfile = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())
	hostname    = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)
	// numericHost matches names that some resolvers read as an IPv4 address, such as 2130706433, 0x7f.1 and 0177.0.0.1.
	numericHost = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

// canonicalHost returns an IP address in its standard notation, or a name in lower-case ASCII without a final dot.
func canonicalHost(host string) (string, error) {
	// A character takes up to four bytes before it is converted to ASCII.
	if len(host) > 4*maxHostBytes {
		return "", errors.New("the host name is too long")
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	errNotAName := errors.New("this is not a host name")
	name, err := idnaProfile.ToASCII(host)
	if err != nil {
		return "", errNotAName
	}
	name = strings.TrimSuffix(name, ".")
	if len(name) > maxHostBytes || !hostname.MatchString(name) {
		return "", errNotAName
	}
	if numericHost.MatchString(name) && !isAddress(name) {
		return "", errors.New("an IPv4 address must be written as four decimal numbers")
	}
	return name, nil
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	valid := err == nil && port > 0
	if !valid {
		return 0, errors.New("the port must be a number from 1 to 65535")
	}
	return uint16(port), nil
}
