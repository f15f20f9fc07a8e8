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
)

// ErrPrivate means that a host has no public address.
var ErrPrivate = errors.New("a loopback, private or link-local address")

var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// special holds the ranges that are not public, beyond those that netip knows.
	special = []netip.Prefix{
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

// Private reports whether an address is anything but one host on the public internet. A mapped or NAT64 address is
// judged by the IPv4 address in it.
func Private(addr netip.Addr) bool {
	addr = addr.Unmap()
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return !addr.IsGlobalUnicast() || addr.IsPrivate() || addr.Is6() && !globalIPv6.Contains(addr) ||
		slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(addr) })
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

// DialContext resolves the host once and dials an address that it checked, so a name cannot change its answer in
// between. A host with no public address gives ErrPrivate. The network is always TCP.
func (g Guard) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	t, err := parseTarget(host, port)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", address, err)
	}
	addrs, err := g.public(ctx, t.host)
	if err != nil {
		return nil, err
	}
	return g.dialFirst(ctx, addrs, t.port)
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

func (g Guard) public(ctx context.Context, host string) ([]netip.Addr, error) {
	if !loopback(host) {
		addrs, err := g.resolve(ctx, host)
		if addrs = slices.DeleteFunc(slices.Clone(addrs), Private); err != nil || len(addrs) > 0 {
			return addrs, err
		}
	}
	return nil, fmt.Errorf("%s is %w", host, ErrPrivate)
}

func loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && (addr.IsLoopback() || addr.IsUnspecified()) || strings.HasSuffix("."+host, ".localhost")
}

const (
	dialTimeout = 30 * time.Second
	// nextAddressAfter keeps one dead route, usually IPv6, from using up a client's patience.
	nextAddressAfter = 4 * time.Second
)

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
