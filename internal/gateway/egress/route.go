package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// chainedLookupTimeout is short because a host behind a proxy often cannot resolve public names at all.
const chainedLookupTimeout = 2 * time.Second

// route is the checked way to a target: through the host's own proxy, or else to one of the addresses.
type route struct {
	target
	via   *url.URL
	addrs []netip.Addr
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

func targetOf(u *url.URL) (target, error) {
	return parseTarget(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// admit puts a URL to the lists, the policy and the address guard. An error is a *Refusal if one of them said no.
// The resolver comes last, since a look-up alone carries data out.
func (p *Proxy) admit(ctx context.Context, u *url.URL) (route, error) {
	t, err := targetOf(u)
	if err != nil {
		return route{}, refusal(fmt.Sprintf("%.100q", u.Host), err.Error())
	}
	named, reason := p.rules.judge(t)
	if reason != "" {
		return route{}, refusal(t.String(), reason)
	}
	if p.config.Permit != nil {
		if err := p.config.Permit(ctx, t.host); err != nil {
			return route{}, cmp.Or[error](ctx.Err(), refusal(t.String(), strings.TrimSuffix(err.Error(), ".")+". Set that `networkEgress` rule to allow, with `dispatch policy set`"))
		}
	}
	r := route{target: t}
	if r.via, err = p.config.Host.proxyFor(u.Scheme, t); err != nil {
		return route{}, err
	}
	r.addrs, err = p.addresses(ctx, r, named)
	if errors.Is(err, ErrPrivate) {
		return route{}, refusal(t.String(), fmt.Sprintf("it is %s. Add exactly %q to `network.allow` %s", ErrPrivate, t, where))
	}
	return r, err
}

func (p *Proxy) addresses(ctx context.Context, r route, named bool) ([]netip.Addr, error) {
	switch {
	case r.via == nil && named:
		return p.guard.resolve(ctx, r.host)
	case r.via == nil:
		return p.guard.public(ctx, r.host)
	case named:
		return nil, nil
	}
	// The host's proxy resolves the name for itself. What is known here to be private is not passed on.
	ctx, cancel := context.WithTimeout(ctx, chainedLookupTimeout)
	defer cancel()
	if _, err := p.guard.public(ctx, r.host); errors.Is(err, ErrPrivate) {
		return nil, err
	}
	return nil, nil
}

// routeKey carries a request's route to the transport, which resolves nothing itself.
type routeKey struct{}

func routedProxy(r *http.Request) (*url.URL, error) {
	way, _ := r.Context().Value(routeKey{}).(route)
	return way.via, nil
}

func (p *Proxy) routedDial(ctx context.Context, _, _ string) (net.Conn, error) {
	way, _ := ctx.Value(routeKey{}).(route)
	return p.firstHop(ctx, way)
}

func (p *Proxy) firstHop(ctx context.Context, r route) (net.Conn, error) {
	if r.via == nil {
		return p.guard.dialFirst(ctx, r.addrs, r.port)
	}
	return p.guard.dial(ctx, net.JoinHostPort(r.via.Hostname(), cmp.Or(r.via.Port(), defaultPorts[r.via.Scheme])), dialTimeout)
}
