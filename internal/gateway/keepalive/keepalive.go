// Package keepalive keeps an agent from giving up on a call to an MCP tool that takes long.
package keepalive

import (
	"maps"
	"net/http"
	"sync"
	"time"
)

// keepAliveInterval is well inside the five minutes after which Node's HTTP client gives up on a silent response.
const keepAliveInterval = 20 * time.Second

// Handler wraps the handler of an MCP server.
func Handler(next http.Handler) http.Handler { return keepAlive(next, keepAliveInterval) }

// keepAlive starts the event stream of a call that takes long, such as one that waits for a human, and writes comments to it.
func keepAlive(next http.Handler, interval time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stream := &sharedResponse{w: w, header: http.Header{}}
		done := make(chan struct{})
		var beats sync.WaitGroup
		beats.Go(func() {
			for {
				select {
				case <-time.After(interval):
					stream.beat()
				case <-done:
					return
				}
			}
		})
		defer beats.Wait()
		defer close(done)
		next.ServeHTTP(stream, r.Clone(r.Context())) // a beat reads the request, which the handler changes
	})
}

const eventStream = "text/event-stream"

// sharedResponse lets comments come between a handler's writes, each of which is a whole event.
type sharedResponse struct {
	// header is the handler's own, since it changes that without the lock.
	header http.Header

	mu      sync.Mutex
	w       http.ResponseWriter
	started bool
}

func (s *sharedResponse) Header() http.Header { return s.header }

func (s *sharedResponse) WriteHeader(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.start(status, s.header)
}

func (s *sharedResponse) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.start(http.StatusOK, s.header)
	return s.send(p)
}

func (s *sharedResponse) beat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.start(http.StatusOK, http.Header{"Content-Type": {eventStream}}); s.w.Header().Get("Content-Type") == eventStream {
		_, _ = s.send([]byte(": waiting\n\n")) // The handler learns by itself that the client has left.
	}
}

func (s *sharedResponse) start(status int, header http.Header) {
	if !s.started {
		s.started = true
		maps.Copy(s.w.Header(), header)
		s.w.WriteHeader(status)
	}
}

func (s *sharedResponse) send(p []byte) (int, error) {
	n, err := s.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(s.w).Flush()
}
