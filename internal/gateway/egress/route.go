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

	"github.com/dispatch/dispatch/internal/core/netrule"
)

// chainedLookupTimeout limits the DNS lookup for a target that is reached through the machine's own proxy.
// It is short because such a machine often cannot resolve public names at all.
const chainedLookupTimeout = 2 * time.Second

// route is the way to a target that has passed every check. Connections use only what is in it,
// and resolve nothing again, so that a name cannot change its address after it was checked.
type route struct {
	netrule.Target
	// via is the machine's own proxy. If it is nil, one of addrs is dialed directly.
	via   *url.URL
	addrs []netip.Addr
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// TargetOf returns the host and the port that a URL leads to.
func TargetOf(u *url.URL) (netrule.Target, error) {
	return netrule.ParseTarget(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// admit checks a URL against the lists, the policy and the private-address guard, and returns the route to it.
// The error is a *Refusal if one of them said no. DNS comes last, because a lookup alone can carry data out.
func (p *Proxy) admit(ctx context.Context, u *url.URL) (route, error) {
	target, err := TargetOf(u)
	if err != nil {
		return route{}, refusal(fmt.Sprintf("%.100q", u.Host), err.Error())
	}
	decision := p.rules.Decide(target)
	if decision.Refusal != "" {
		return route{}, refusal(target.String(), decision.Refusal)
	}
	if err := p.askPolicy(ctx, target); err != nil {
		return route{}, err
	}

	checked := route{Target: target}
	checked.via, err = p.config.Host.proxyFor(u.Scheme, target)
	if err != nil {
		return route{}, fmt.Errorf("choose the server's own proxy: %w", err)
	}
	checked.addrs, err = p.addresses(ctx, checked, decision.MayBePrivate)
	if errors.Is(err, ErrPrivate) {
		return route{}, refusal(target.String(), fmt.Sprintf("it is %s. %s", ErrPrivate, netrule.PrivateRemedy(target)))
	}
	return checked, err
}

// askPolicy calls Config.Permit, and turns its error into a *Refusal unless the client has left meanwhile.
func (p *Proxy) askPolicy(ctx context.Context, target netrule.Target) error {
	if p.config.Permit == nil {
		return nil
	}
	err := p.config.Permit(ctx, target.Host)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return refusal(target.String(), strings.TrimSuffix(err.Error(), ".")+". Set that `networkEgress` rule to allow, with `dispatch policy set`")
}

// addresses returns the addresses that may be dialed for a route, or none if it goes through the machine's own proxy.
func (p *Proxy) addresses(ctx context.Context, r route, mayBePrivate bool) ([]netip.Addr, error) {
	switch {
	case r.via == nil && mayBePrivate:
		return p.guard.resolve(ctx, r.Host)
	case r.via == nil:
		return p.guard.resolvePublic(ctx, r.Host)
	case mayBePrivate:
		return nil, nil
	}
	// The machine's proxy resolves the name itself. A name that is seen to be private here is still
	// refused, but a failed lookup is no reason to refuse.
	ctx, cancel := context.WithTimeout(ctx, chainedLookupTimeout)
	defer cancel()
	if _, err := p.guard.resolvePublic(ctx, r.Host); errors.Is(err, ErrPrivate) {
		return nil, err
	}
	return nil, nil
}

// routeKey is the context key that carries a request's route to the transport's Proxy and DialContext functions.
type routeKey struct{}

func routedProxy(r *http.Request) (*url.URL, error) {
	checked, _ := r.Context().Value(routeKey{}).(route)
	return checked.via, nil
}

func (p *Proxy) routedDial(ctx context.Context, _, _ string) (net.Conn, error) {
	checked, _ := ctx.Value(routeKey{}).(route)
	return p.firstHop(ctx, checked)
}

// firstHop connects to the machine's own proxy if the route has one, and otherwise to the target.
func (p *Proxy) firstHop(ctx context.Context, checked route) (net.Conn, error) {
	if checked.via == nil {
		return p.guard.dialFirst(ctx, checked.addrs, checked.Port)
	}
	port := cmp.Or(checked.via.Port(), defaultPorts[checked.via.Scheme])
	return p.guard.dial(ctx, net.JoinHostPort(checked.via.Hostname(), port), dialTimeout)
}
