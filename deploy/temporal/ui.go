package main

import (
	"io/fs"
	"net"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/temporalio/ui-server/v2/server/api"
	"github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/headers"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
)

// publicPath is where dispatchd's proxy shows the UI.
const publicPath = "/temporal"

// serveUI calls ready with the UI's address, and returns only on failure.
func serveUI(frontend string, key apiKey, ready func(address string) error) error {
	routes, err := uiRoutes(frontend)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address(0))
	if err != nil {
		return err
	}
	if err := ready(listener.Addr().String()); err != nil {
		return err
	}
	server := http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !key.opens(r.Header.Get("Authorization")) {
			http.Error(w, "`dispatch ui` prints a link to this page.", http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	})}
	return server.Serve(listener)
}

// uiRoutes assembles the UI from its parts, because its own server opens a port that
// cannot be put behind a key.
func uiRoutes(frontend string) (http.Handler, error) {
	cfg, err := config.NewConfigProviderWithRefresh(&config.Config{
		TemporalGRPCAddress: frontend,
		PublicPath:          publicPath,
		DefaultNamespace:    namespace,
		DisableNewsFetch:    true,
		NotifyOnNewVersion:  false,
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err != nil {
		return nil, err
	}
	if assets, err = fs.Sub(assets, "local"); err != nil {
		return nil, err
	}
	e := echo.New()
	e.Pre(route.PublicPath(publicPath))
	e.Use(middleware.Secure())
	if err := route.SetAPIRoutes(e, cfg, []api.Middleware{headers.WithForwardHeaders([]string{"Caller-Type"})}); err != nil {
		return nil, err
	}
	route.SetRenderRoute(e, "/")
	return e, route.SetUIRoutes(e, publicPath, assets, cfg)
}
