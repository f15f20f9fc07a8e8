package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/coder/websocket"
	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/portproxy"
	"github.com/spf13/cobra"
)

func (a *app) previewCommand() *cobra.Command {
	var request api.PreviewRequest
	var secrets []string
	var listenPort int
	cmd := command("preview RUN [PORT]", "Open the app in a run's sandbox in your browser, during the run or after it", func(ctx context.Context, args []string) error {
		if len(args) == 2 {
			var err error
			if request.Port, err = strconv.Atoi(args[1]); err != nil || request.Port == 0 {
				return run.Invalidf("%q is not a port: give its number, as in 3000", args[1])
			}
		}
		log, err := a.getRun(ctx, args[0])
		if err != nil {
			return err
		}
		request.Keys = a.secretsFor(ctx, secrets)
		return a.preview(ctx, log, request, listenPort)
	})
	cmd.Long = "Print a local URL for a port of the run's sandbox, and serve it until you interrupt. Without PORT, it is that of the repo's last service.\n" +
		"After the run has ended, the repo's services are started again on the files as it left them."
	cmd.Flags().StringVar(&request.Command, "run", "", "the `command` that starts the app after the run has ended, if it is not one of the repo's services")
	cmd.Flags().IntVar(&listenPort, "listen", 0, "the local `port` to serve on (default: any free one)")
	addSecretFlag(cmd, &secrets)
	return cmd
}

func (a *app) preview(ctx context.Context, log run.Log, request api.PreviewRequest, listenPort int) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()

	opened, err := client.Post[api.Preview](ctx, a.api, runRoute(log.ID, "previews"), request)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", listenPort))
	if err != nil {
		return run.Invalidf("%v: choose another port with --listen", err)
	}
	a.resultf("http://%s/", listener.Addr())
	if opened.Problem != "" {
		a.warnf("Not yet: %s.", opened.Problem)
	}
	a.hintf("This is port %d of the space %s. Ctrl-C ends the preview.", opened.Port, log.SpaceName)

	route := client.Route(url.Values{"command": {request.Command}}, "runs", log.ID, "ports", strconv.Itoa(opened.Port))
	app := portproxy.New(opened.Port, func(dialCtx context.Context) (net.Conn, error) {
		socket, _, err := a.dialWebSocket(dialCtx, route)
		if err != nil {
			return nil, err
		}
		return websocket.NetConn(ctx, socket, websocket.MessageBinary), nil
	})
	server := &http.Server{Handler: onlyAsLocalhost(app), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// onlyAsLocalhost refuses a request under any other name, by which another site could read the preview through DNS rebinding.
func onlyAsLocalhost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !portproxy.IsLocal((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "This preview answers only to 127.0.0.1 and localhost.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
