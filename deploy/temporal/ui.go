package main

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/temporalio/ui-server/v2/server/api"
	"github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/headers"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
)

// uiPath is the path below which the UI has its pages. It is derived from the key, so nobody else can guess it.
// Browsers send a cookie to every port of a host. One that is limited to this path is never sent to another server's pages.
func (k apiKey) uiPath() string {
	sum := sha256.Sum256([]byte("ui path " + k))
	return "/" + hex.EncodeToString(sum[:10])
}

// serveUI serves the UI to requests that carry the key. It calls ready with its address, and returns only if something fails.
func serveUI(frontend string, key apiKey, ready func(address string) error) error {
	routes, err := uiRoutes(frontend, key.uiPath())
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
		if !key.matches(r.Header.Get("Authorization")) {
			http.Error(w, "`dispatch ui --temporal` prints a link to this page.", http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	})}
	return server.Serve(listener)
}

// uiRoutes assembles the UI's handler from its parts. The UI's own server cannot be used,
// because it opens a port by itself, which could not be made to require the key.
func uiRoutes(frontend, publicPath string) (http.Handler, error) {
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
	if err := route.SetUIRoutes(e, publicPath, assets, cfg); err != nil {
		return nil, err
	}
	return e, addContentSecurityPolicy(e, publicPath)
}

// addContentSecurityPolicy lets the UI's pages run no script but their own, and load nothing from elsewhere, whatever a
// workflow's payload holds. The UI comes with such a policy, but drops it when it is served below a public path.
// The policy names the page's one inline script by its hash, so the page is rendered once here to find that.
func addContentSecurityPolicy(e *echo.Echo, publicPath string) error {
	index := httptest.NewRecorder()
	e.ServeHTTP(index, httptest.NewRequestWithContext(context.Background(), http.MethodGet, publicPath+"/", nil))
	script := regexp.MustCompile(`(?s)<script>(.*?)</script>`).FindSubmatch(index.Body.Bytes())
	if script == nil {
		return errors.New("the UI's page has no script")
	}
	sum := sha256.Sum256(script[1])
	policy := "default-src 'self' data:; style-src 'self' 'unsafe-inline'; object-src 'none'; base-uri 'self'; form-action 'self'; " +
		"script-src 'self' 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			// The header is added, not set: some pages have a policy of their own, and a browser then enforces both.
			c.Response().Before(func() { c.Response().Header().Add("Content-Security-Policy", policy) })
			return next(c)
		}
	})
	return nil
}
