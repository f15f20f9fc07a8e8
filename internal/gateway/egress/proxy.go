// Package egress is the HTTP proxy through which a sandbox reaches the hosts on its allow-list.
package egress

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"github.com/dispatch/dispatch/internal/core/team"
	"net/http"
	"sync"
	"time"
)

const (
	// maxOpen bounds the requests and tunnels of one run that are open at once.
	maxOpen = 512
	// maxRefusals bounds the hosts that one Proxy reports.
	maxRefusals = 100
)

// Config is one run's proxy.
type Config struct {
	// Token is the password of basic proxy authentication. An empty one admits nobody.
	Token string
	// Lists add to the defaults and the host's mirrors. A denial in any of them wins.
	Lists []team.Network
	Host  Host
	// Permit is asked about each request or tunnel that the lists allow, before its host is resolved. It may block
	// until ctx ends, and is called concurrently. Nil allows.
	Permit func(ctx context.Context, host string) error
	// Refused is told once of each refused host, perhaps concurrently, and never after Close. It may be nil.
	Refused func(Refusal)
	// Resolver and Dial default to the system's.
	Resolver Resolver
	Dial     DialFunc
}

// Refusal is a host that the proxy kept from the agent.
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
	rules     rules
	guard     Guard
	transport *http.Transport
	closed    context.Context
	cancel    context.CancelFunc
	serving   sync.WaitGroup

	mu       sync.Mutex
	open     int
	reported map[string]bool
}

// New returns a proxy, which must be closed.
func New(config Config) *Proxy {
	p := &Proxy{
		config: config, rules: newRules(config.Host.Mirrors, config.Lists),
		guard: Guard{Resolver: config.Resolver, Dial: config.Dial}, reported: map[string]bool{},
	}
	p.closed, p.cancel = context.WithCancel(context.Background())
	p.transport = &http.Transport{
		Proxy: routedProxy, DialContext: p.routedDial, TLSClientConfig: &tls.Config{RootCAs: config.Host.Roots},
		DisableCompression: true, TLSHandshakeTimeout: dialTimeout,
		MaxIdleConns: 64, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second,
	}
	return p
}

// Handles reports whether a request is meant for a proxy.
func Handles(r *http.Request) bool { return r.Method == http.MethodConnect || r.URL.IsAbs() }

// Close cuts every tunnel and request, and returns when they have ended.
func (p *Proxy) Close() error {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.serving.Wait()
	p.transport.CloseIdleConnections()
	return nil
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !p.authentic(r) {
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
	// A client that has stopped reading must not hold up Close.
	cut := make(chan struct{})
	spare := context.AfterFunc(p.closed, func() {
		defer close(cut)
		cancel()
		client := http.NewResponseController(w)
		_, _ = client.SetReadDeadline(time.Now()), client.SetWriteDeadline(time.Now()) // It may be closed already.
	})
	defer func() {
		if !spare() {
			<-cut
		}
	}()
	serve := p.forward
	if r.Method == http.MethodConnect {
		serve = p.tunnel
	}
	if err := serve(w, r.WithContext(ctx)); err != nil {
		p.fail(w, err)
	}
}

func (p *Proxy) authentic(r *http.Request) bool {
	offer := http.Request{Header: http.Header{"Authorization": r.Header.Values("Proxy-Authorization")}}
	_, password, _ := offer.BasicAuth()
	return p.config.Token != "" && subtle.ConstantTimeCompare([]byte(password), []byte(p.config.Token)) == 1
}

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

func (p *Proxy) fail(w http.ResponseWriter, err error) {
	refused, ok := errors.AsType[*Refusal](err)
	if !ok {
		http.Error(w, "The gateway could not reach the host: "+err.Error(), http.StatusBadGateway)
		return
	}
	if p.isNews(refused.Host) && p.config.Refused != nil {
		p.config.Refused(*refused)
	}
	http.Error(w, refused.Reason, http.StatusForbidden)
}

func (p *Proxy) isNews(host string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reported[host] || len(p.reported) == maxRefusals {
		return false
	}
	p.reported[host] = true
	return true
}
