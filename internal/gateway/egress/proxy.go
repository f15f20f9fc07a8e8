// Package egress is the HTTP proxy through which a sandbox reaches the hosts on its allow-list.
package egress

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/netrule"
	"github.com/dispatch/dispatch/internal/core/team"
)

const (
	// maxOpen limits how many requests and tunnels one run may have open at once.
	maxOpen = 512
	// maxRefusals limits how many different hosts are reported to Config.Refused.
	maxRefusals = 100
)

// Config describes one run's proxy.
type Config struct {
	// Token is the password for basic proxy authentication. If it is empty, every request is refused.
	Token string
	// Lists allow hosts beyond the defaults and the host's mirrors. A denial in any list wins.
	Lists []team.Network
	Host  Host
	// Permit, if set, has the last word on each request or tunnel that the lists allow, before the host
	// is resolved. It is called concurrently, and may block until ctx ends.
	Permit func(ctx context.Context, host string) error
	// Refused, if set, is called once for each host that is refused. It may be called concurrently, but never after Close.
	Refused func(Refusal)
	// Resolver and Dial default to the system's.
	Resolver Resolver
	Dial     DialFunc
}

// Refusal describes a host that the proxy did not let the agent reach.
type Refusal struct {
	// Host includes the port, unless that is 80 or 443.
	Host string
	// Reason is a whole message, which names the host and the setting that would allow it.
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

func refusal(host, why string) *Refusal {
	return &Refusal{Host: host, Reason: fmt.Sprintf("The gateway refused a connection to %s: %s.", host, why)}
}

// Proxy is an http.Handler for the requests that Handles accepts.
type Proxy struct {
	config    Config
	rules     netrule.Rules
	guard     Guard
	transport *http.Transport
	// closed is a context that Close cancels.
	closed context.Context
	cancel context.CancelFunc
	// serving lets Close wait for the open requests and tunnels.
	serving sync.WaitGroup

	mu sync.Mutex
	// open counts the requests and tunnels being served.
	open int
	// reported holds the hosts that have been reported as refused.
	reported map[string]bool
}

// New returns a proxy. The caller must close it.
func New(config Config) *Proxy {
	var mirrors []netrule.Target
	for _, mirror := range config.Host.Mirrors {
		mirrors = append(mirrors, mirror.target)
	}
	p := &Proxy{
		config:   config,
		rules:    netrule.New(mirrors, config.Lists),
		guard:    Guard{Resolver: newCachingResolver(config.Resolver), Dial: config.Dial},
		reported: map[string]bool{},
	}
	p.closed, p.cancel = context.WithCancel(context.Background())
	p.transport = &http.Transport{
		Proxy:               routedProxy,
		DialContext:         p.routedDial,
		TLSClientConfig:     &tls.Config{RootCAs: config.Host.Roots},
		DisableCompression:  true,
		TLSHandshakeTimeout: dialTimeout,
		MaxIdleConns:        64,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     30 * time.Second,
	}
	return p
}

// Handles reports whether a request is meant for a proxy.
func Handles(r *http.Request) bool { return r.Method == http.MethodConnect || r.URL.IsAbs() }

// Close aborts every tunnel and request, and returns when they have ended.
func (p *Proxy) Close() error {
	// The lock keeps enter from adding a request once Wait has begun.
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.serving.Wait()
	p.transport.CloseIdleConnections()
	return nil
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !p.hasToken(r) {
		w.Header().Set("Proxy-Authenticate", `Basic realm="dispatch"`)
		http.Error(w, "Use the proxy address in HTTPS_PROXY, with its user and password.", http.StatusProxyAuthRequired)
		return
	}
	if err := p.enter(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	defer p.leave()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	stop := p.abortOnClose(w, cancel)
	defer stop()
	serve := p.forward
	if r.Method == http.MethodConnect {
		serve = p.tunnel
	}
	if err := serve(w, r.WithContext(ctx)); err != nil {
		p.fail(w, err)
	}
}

// abortOnClose cancels a request and unblocks its connection when the proxy closes, so that a client which
// has stopped reading cannot hold up Close. The handler must call stop before it returns.
func (p *Proxy) abortOnClose(w http.ResponseWriter, cancel context.CancelFunc) (stop func()) {
	aborted := make(chan struct{})
	prevent := context.AfterFunc(p.closed, func() {
		defer close(aborted)
		cancel()
		// These fail only if the connection is closed already.
		client := http.NewResponseController(w)
		_ = client.SetReadDeadline(time.Now())
		_ = client.SetWriteDeadline(time.Now())
	})
	return func() {
		// If the abort has started, wait for it, because w must not be used after the handler returns.
		if !prevent() {
			<-aborted
		}
	}
}

// hasToken reports whether the request's Proxy-Authorization has the run's token as its password.
func (p *Proxy) hasToken(r *http.Request) bool {
	offer := http.Request{Header: http.Header{"Authorization": r.Header.Values("Proxy-Authorization")}}
	_, password, _ := offer.BasicAuth()
	return p.config.Token != "" && subtle.ConstantTimeCompare([]byte(password), []byte(p.config.Token)) == 1
}

// enter counts a new request, unless the proxy is closing or full. It must be paired with leave.
func (p *Proxy) enter() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Err() != nil {
		return errors.New("the run's gateway is closing")
	}
	if p.open == maxOpen {
		return fmt.Errorf("a run can have %d connections open; close some", maxOpen)
	}
	p.open++
	p.serving.Add(1)
	return nil
}

func (p *Proxy) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open--
	p.serving.Done()
}

// fail answers a request that was refused or could not be relayed, and reports a refusal to Config.Refused.
func (p *Proxy) fail(w http.ResponseWriter, err error) {
	refused, ok := errors.AsType[*Refusal](err)
	if !ok {
		http.Error(w, "The gateway could not reach the host: "+err.Error(), http.StatusBadGateway)
		return
	}
	if p.markReported(refused.Host) && p.config.Refused != nil {
		p.config.Refused(*refused)
	}
	http.Error(w, refused.Reason, http.StatusForbidden)
}

// markReported reports whether a refused host is new and within maxRefusals, and remembers it if so.
func (p *Proxy) markReported(host string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reported[host] || len(p.reported) == maxRefusals {
		return false
	}
	p.reported[host] = true
	return true
}
