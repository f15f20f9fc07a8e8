package server

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/preview"
	"github.com/dispatch/dispatch/internal/platform/connjoin"
	"github.com/dispatch/dispatch/internal/platform/portproxy"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// previewLifetime is how long the server goes on serving a preview after its last request.
	previewLifetime = time.Hour
	// maxPreviews is how many previews the server serves at once.
	maxPreviews = 100
	// previewEntrance is the path of a preview's link.
	previewEntrance = "/.dispatch/enter"
)

type serviceLogInput struct {
	OnRun
	Service string `path:"service" doc:"A service's name."`
}

func (s *server) downloadServiceLog(w http.ResponseWriter, r *http.Request, in *serviceLogInput) error {
	found, err := s.findRun(r.Context(), in.user, in.Run)
	if err != nil {
		return err
	}
	return download(w, "text/plain; charset=utf-8", func(body io.Writer) error { return s.Environments.CopyLog(found, in.Service, body) })
}

func (s *server) previewTarget(ctx context.Context, in *OnRun, asked api.PreviewRequest) (preview.Target, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return preview.Target{}, err
	}
	target := preview.Target{Run: found, Port: asked.Port, Command: asked.Command, Keys: in.user.caller(asked.Caller).Keys, Allowed: in.user.answersFor}
	for _, service := range slices.Backward(found.Services) {
		target.Port = cmp.Or(target.Port, service.Port)
	}
	if target.Port == 0 {
		return target, run.Invalidf("run %s has no service with a port: name the port to preview", run.ShortID(found.ID))
	}
	return target, run.ValidatePort(target.Port)
}

// openPreview makes sure that a port can be reached. After a run's end, that starts the repo's services.
func (s *server) openPreview(ctx context.Context, in *runWithBody[api.PreviewRequest]) (api.Preview, error) {
	target, err := s.previewTarget(ctx, &in.OnRun, in.Body)
	if err != nil {
		return api.Preview{}, err
	}
	opened := api.Preview{Port: target.Port}
	conn, err := s.Previews.Dial(ctx, target)
	switch {
	case err == nil:
		_ = conn.Close()
	case !target.Run.Closed() && run.IsInvalid(err) && in.user.answersFor(target.Run):
		opened.Problem = err.Error() // The agent may yet start its server.
	default:
		return api.Preview{}, err
	}
	if in.Body.Link {
		opened.URL, err = s.servePreview(ctx, &in.Request, target)
	}
	return opened, err
}

type tunnelInput struct {
	OnRun
	Port    int    `path:"port" doc:"A port of the sandbox's loopback."`
	Command string `query:"command" doc:"What starts the server after the run has ended, if it is not one of the repo's services."`
}

// openTunnel joins a WebSocket to one connection to a port of a run's sandbox.
func (s *server) openTunnel(w http.ResponseWriter, r *http.Request, in *tunnelInput) error {
	target, err := s.previewTarget(r.Context(), &in.OnRun, api.PreviewRequest{Port: in.Port, Command: in.Command})
	if err != nil {
		return err
	}
	inside, err := s.Previews.Dial(r.Context(), target)
	if err != nil {
		return err
	}
	defer inside.Close()
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil //nolint:nilerr // Accept has already sent an error response
	}

	ctx, cancel := s.untilRevoked(r.Context(), in.user)
	defer cancel()
	outside := websocket.NetConn(ctx, socket, websocket.MessageBinary)
	defer outside.Close()
	connjoin.Join(outside, inside)
	return nil
}

// untilRevoked returns a context that also ends when a user loses their access.
func (s *server) untilRevoked(ctx context.Context, user actor) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = s.DB.Await(ctx, func() (bool, error) { return s.accessRevoked(ctx, user), nil }, store.Membership)
	}()
	return ctx, cancel
}

// servePreview serves a preview on a port of its own, and returns a link to it. So the app has an origin of its own,
// and its scripts cannot reach the console's session.
func (s *server) servePreview(ctx context.Context, in *Request, target preview.Target) (string, error) {
	if s.previews.Add(1) > maxPreviews {
		s.previews.Add(-1)
		return "", run.Invalidf("this server shows %d previews already: use `dispatch preview`, or wait for one to be unused for an hour", maxPreviews)
	}
	listener, origin, err := s.listenForPreview(ctx, in)
	if err != nil {
		s.previews.Add(-1)
		return "", err
	}

	lifetime, end := s.untilRevoked(context.Background(), in.user)
	site := &previewSite{
		cookie: fmt.Sprint(portproxy.CookiePrefix, "preview-", listener.Addr().(*net.TCPAddr).Port),
		code:   rand.Text(),
		pass:   rand.Text(),
		idle:   time.AfterFunc(previewLifetime, end),
		app:    portproxy.New(target.Port, func(ctx context.Context) (net.Conn, error) { return s.Previews.Dial(ctx, target) }),
	}
	httpServer := &http.Server{Handler: site, BaseContext: func(net.Listener) context.Context { return lifetime }, ReadHeaderTimeout: 10 * time.Second}
	go httpServer.Serve(listener) //nolint:errcheck // It serves until it is closed, below.
	go func() {
		defer s.previews.Add(-1)
		defer httpServer.Close()
		defer end()
		select {
		case <-lifetime.Done():
		case <-s.Stopping:
		}
	}()
	return origin + previewEntrance + "?code=" + site.code, nil
}

// listenForPreview opens a free port where the user has reached the API: on the loopback, or with TLS on the server's public address.
func (s *server) listenForPreview(ctx context.Context, in *Request) (listener net.Listener, origin string, err error) {
	scheme, bound, name := "http", "127.0.0.1", "127.0.0.1"
	if reached, ok := ctx.Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && in.overTLS {
		scheme, bound, name = "https", reached.IP.String(), hostname(in.host)
	}
	if listener, err = net.Listen("tcp", net.JoinHostPort(bound, "0")); err != nil {
		return nil, "", fmt.Errorf("open a port for the preview: %w", err)
	}
	origin = scheme + "://" + net.JoinHostPort(name, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	if scheme == "https" {
		listener = tls.NewListener(listener, s.TLS)
	}
	return listener, origin, nil
}

// previewSite lets in the one browser that has opened its link.
type previewSite struct {
	// code is in the link, and is exchanged once for a cookie with the pass.
	cookie, code, pass string
	entered            atomic.Bool
	idle               *time.Timer
	app                http.Handler
}

func (p *previewSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == previewEntrance && hmac.Equal([]byte(r.URL.Query().Get("code")), []byte(p.code)) && !p.entered.Swap(true) {
		http.SetCookie(w, &http.Cookie{Name: p.cookie, Value: p.pass, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil})
		http.Redirect(w, r, "/", http.StatusSeeOther)
		return
	}
	cookie, err := r.Cookie(p.cookie)
	if err != nil || !hmac.Equal([]byte(cookie.Value), []byte(p.pass)) {
		http.Error(w, "This preview is open only to the browser that followed its link. Press Preview in the console for a new one.", http.StatusUnauthorized)
		return
	}
	p.idle.Reset(previewLifetime)
	p.app.ServeHTTP(w, r)
}
