package egress

import (
	"context"
	"net"
	"net/netip"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// addressLifetime is how long a proxy reuses the answer to a lookup.
	addressLifetime = 30 * time.Second
	maxCachedNames  = 256
)

// cachingResolver spares DNS a lookup for each request. A build makes hundreds in a row, and a name server that
// drops one of them holds the build up for seconds.
type cachingResolver struct {
	next    Resolver
	answers *lru.Cache[string, cachedAnswer]
}

type cachedAnswer struct {
	addrs   []netip.Addr
	expires time.Time
}

// newCachingResolver wraps a resolver. Nil means the system's.
func newCachingResolver(next Resolver) cachingResolver {
	if next == nil {
		next = net.DefaultResolver
	}
	answers, _ := lru.New[string, cachedAnswer](maxCachedNames) // It fails only for a size below one.
	return cachingResolver{next: next, answers: answers}
}

func (c cachingResolver) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	if answer, found := c.answers.Get(host); found && time.Now().Before(answer.expires) {
		return answer.addrs, nil
	}
	addrs, err := c.next.LookupNetIP(ctx, network, host)
	if err == nil {
		c.answers.Add(host, cachedAnswer{addrs: addrs, expires: time.Now().Add(addressLifetime)})
	}
	return addrs, err
}
