package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// ErrFrozen means that the server neither responds nor refuses the connection, as when its process is suspended.
var ErrFrozen = errors.New("the server is frozen or overloaded")

const (
	// probeInterval is how long a request may take before the server is asked whether it is alive, and how often that is asked again.
	probeInterval = time.Second
	// probeTimeout is how long /healthz may take. That route does no work.
	probeTimeout = 5 * time.Second
	probeTick    = 100 * time.Millisecond
)

// WatchServer returns a context for a request to the address. Requests have no time limit, because some wait for an agent or a
// clone. Instead, this probes /healthz while the request lasts, and cancels the context with ErrFrozen as its cause if that gets no
// response. The caller must call stop when the request is over.
func (c *Client) WatchServer(ctx context.Context, address string) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		base, _, _ := strings.Cut(address, apiPrefix)
		for {
			select {
			case <-time.After(probeInterval):
			case <-ctx.Done():
				return
			}
			if c.timesOut(ctx, base+"/healthz") {
				cancel(c.frozenError(base))
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// timesOut reports whether a GET got neither an answer nor an error in time.
func (c *Client) timesOut(ctx context.Context, address string) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if response, err := c.httpClient().Do(request); err == nil {
			_ = response.Body.Close() // any response shows that the server is alive
		}
	}()
	// The time is counted in short sleeps and not with one deadline. If this process is itself suspended, as by Ctrl-Z, a deadline
	// would pass meanwhile, and the server would get the blame.
	for range probeTimeout / probeTick {
		select {
		case <-ended:
			return false
		case <-time.After(probeTick):
		}
	}
	return true
}

func (c *Client) frozenError(base string) error {
	if parsed, err := url.Parse(base); err == nil {
		base = parsed.Host
	}
	remedy := "check its machine, and the network to it"
	if server, ok := c.Home.Server(); ok && c.URL == "" {
		remedy = fmt.Sprintf("if it was suspended, `kill -CONT %d` wakes it; otherwise `kill -9 %[1]d` and `dispatch up`, which running agents survive", server.PID)
	}
	return fmt.Errorf("%w (%s has not answered for %s): %s", ErrFrozen, base, probeTimeout, remedy)
}

// slowWaitNotifier returns a function to call repeatedly during a wait. Once the wait has lasted for probeTimeout, it shows the
// text to the user, one time.
func (c *Client) slowWaitNotifier(text string) func() {
	due := time.Now().Add(probeTimeout)
	told := false
	return func() {
		if !told && time.Now().After(due) {
			told = true
			c.notify(text)
		}
	}
}
