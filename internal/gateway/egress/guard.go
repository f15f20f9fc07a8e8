package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/netrule"
)

// ErrPrivate means that a host has no public address.
var ErrPrivate = errors.New("a loopback, private or link-local address")

var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// reserved holds the ranges that are not on the public internet, although netip does not call them private.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/32"), // Teredo
		netip.MustParsePrefix("2002::/16"), // 6to4
	}
)

// Private reports whether an address is anything other than a single host on the public internet.
// An IPv4-mapped or NAT64 address is judged by the IPv4 address inside it.
func Private(addr netip.Addr) bool {
	addr = addr.Unmap()
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	if !addr.IsGlobalUnicast() || addr.IsPrivate() {
		return true
	}
	if addr.Is6() && !globalIPv6.Contains(addr) {
		return true
	}
	return slices.ContainsFunc(reserved, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// Resolver is the part of net.Resolver that is used here.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// DialFunc has the form of net.Dialer.DialContext.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Guard connects to public addresses only. The zero value uses the system's resolver and network.
type Guard struct {
	Resolver Resolver
	Dial     DialFunc
}

// DialContext resolves the host once and dials one of the addresses that it has checked, which defeats DNS
// rebinding. It returns ErrPrivate if the host has no public address. The network is always TCP.
func (g Guard) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	target, err := netrule.ParseTarget(host, port)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", address, err)
	}
	addrs, err := g.resolvePublic(ctx, target.Host)
	if err != nil {
		return nil, err
	}
	return g.dialFirst(ctx, addrs, target.Port)
}

func (g Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	if g.Resolver == nil {
		g.Resolver = net.DefaultResolver
	}
	return g.Resolver.LookupNetIP(ctx, "ip", host)
}

// resolvePublic returns the host's public addresses, or ErrPrivate if it has none.
func (g Guard) resolvePublic(ctx context.Context, host string) ([]netip.Addr, error) {
	if isLoopback(host) {
		return nil, fmt.Errorf("%s is %w", host, ErrPrivate)
	}
	addrs, err := g.resolve(ctx, host)
	if err != nil {
		return nil, err // A DNS error already names the host.
	}
	addrs = slices.DeleteFunc(slices.Clone(addrs), Private)
	if len(addrs) == 0 {
		return nil, fmt.Errorf("%s is %w", host, ErrPrivate)
	}
	return addrs, nil
}

// isLoopback reports whether a host is known to mean this machine, without a DNS lookup.
func isLoopback(host string) bool {
	if strings.HasSuffix("."+host, ".localhost") {
		return true
	}
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return false
	}
	return addr.IsLoopback() || addr.IsUnspecified()
}

const (
	dialTimeout = 30 * time.Second
	// nextAddressAfter is the timeout for every address but the last. It is short, so that
	// the client does not give up while one unreachable address, usually IPv6, is being tried.
	nextAddressAfter = 4 * time.Second
)

// dialFirst tries the addresses in order, and returns the first connection or else the last error.
func (g Guard) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	failure := errors.New("the host has no address")
	for i, addr := range addrs {
		timeout := nextAddressAfter
		if i == len(addrs)-1 {
			timeout = dialTimeout
		}
		conn, err := g.dial(ctx, netip.AddrPortFrom(addr.Unmap(), port).String(), timeout)
		if err == nil {
			return conn, nil
		}
		failure = err
	}
	return nil, failure
}

func (g Guard) dial(ctx context.Context, address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if g.Dial == nil {
		g.Dial = new(net.Dialer).DialContext
	}
	return g.Dial(ctx, "tcp", address)
}
