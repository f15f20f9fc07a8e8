package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/dispatch/dispatch/internal/core/run"
)

// route is an endpoint of a provider's API that a run may use. All others are refused, so that
// the key cannot be used for files, batches or other spending that the gateway does not meter.
type route struct {
	// request matches "METHOD /path", with the path relative to the base URL.
	// If the path names the model, a capture group holds the name.
	request *regexp.Regexp
	// format is nil for an endpoint that is not billed.
	format *wireFormat
}

func allow(pattern string, format *wireFormat) route {
	return route{request: regexp.MustCompile("^" + pattern + "$"), format: format}
}

const (
	modelName    = `\w[\w.-]*`
	geminiModels = `/v1(?:beta|alpha)?/models`
	maxModelName = 256
)

var (
	anthropicRoutes = []route{
		allow(`POST /v1/messages`, messagesAPI),
		allow(`POST /v1/messages/count_tokens`, nil),
		allow(`GET /v1/models(?:/`+modelName+`)?`, nil),
	}
	openAIRoutes = []route{
		allow(`POST /chat/completions`, chatAPI),
		allow(`POST /responses(?:/compact)?`, responsesAPI),
		allow(`GET /models(?:/`+modelName+`)?`, nil),
	}
	geminiRoutes = []route{
		allow(`POST `+geminiModels+`/(`+modelName+`):(?:generateContent|streamGenerateContent)`, geminiAPI),
		allow(`POST `+geminiModels+`/`+modelName+`:countTokens`, nil),
		allow(`GET `+geminiModels+`(?:/`+modelName+`)?`, nil),
	}
)

// match finds the route of a request, and returns its wire format and the model if the path names one.
func (v vendor) match(r *http.Request) (format *wireFormat, model string, allowed bool) {
	path, mounted := strings.CutPrefix(r.URL.Path, v.mount)
	if !mounted {
		return nil, "", false
	}
	for _, route := range v.routes {
		if groups := route.request.FindStringSubmatch(r.Method + " " + path); groups != nil {
			return route.format, strings.Join(groups[1:], ""), true
		}
	}
	return nil, "", false
}

// serveModel checks a request for the model's API and forwards it.
func (g *Gateway) serveModel(w http.ResponseWriter, r *http.Request) {
	format, model, allowed := g.provider.match(r)
	if !allowed {
		g.refuse(w, http.StatusNotFound, fmt.Sprintf("the gateway does not serve %s %s: this run may use the inference endpoints under %s only",
			r.Method, run.Headline(r.URL.Path, 200), g.provider.mount))
		return
	}
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	default:
		g.refuse(w, http.StatusTooManyRequests, fmt.Sprintf("this run has %d model requests open: wait for one to end", maxInFlight))
		return
	}
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		g.refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is over %d MiB: send less at once", maxBodyBytes>>20))
		return
	}
	if err != nil {
		g.refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	x := &exchange{Gateway: g, provider: g.provider, format: format, body: body}
	if format != nil {
		if err := x.prepareBillable(model); err != nil {
			g.refuse(w, http.StatusBadRequest, err.Error())
			return
		}
	}
	g.forward(w, r, x)
}

// forward runs an exchange as the transport of a reverse proxy, which streams the response to the agent.
func (g *Gateway) forward(w http.ResponseWriter, r *http.Request, x *exchange) {
	path := strings.TrimPrefix(r.URL.Path, g.provider.mount)
	proxy := httputil.ReverseProxy{
		Rewrite: func(proxied *httputil.ProxyRequest) { g.provider.rewrite(proxied.Out, path) },
		// The request is sent with the agent's context, not the proxy's. The proxy's has a trace hook
		// that would relay 1xx responses to the agent, with headers that have not been redacted.
		Transport:     roundTripper(func(out *http.Request) (*http.Response, error) { return x.send(r.Context(), out) }),
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(g.config.Log.Handler(), slog.LevelDebug),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if !errors.Is(err, context.Canceled) {
				g.config.Log.Error("the gateway dropped a model request", "error", err)
			}
			panic(http.ErrAbortHandler)
		},
	}
	proxy.ServeHTTP(w, r)
}

// roundTripper adapts a function to http.RoundTripper.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// prepareBillable finds the model of a billable request, and makes sure that the reply can be metered.
// The model argument is the one named in the path, if any. The error is shown to the agent.
func (x *exchange) prepareBillable(model string) error {
	request := gjson.ParseBytes(x.body)
	if !json.Valid(x.body) || !request.IsObject() {
		return errors.New("the request is not a JSON object: send it as plain JSON, not compressed")
	}
	// Duplicate keys are refused. Servers disagree on which of the two counts, so the model
	// that is billed might not be the model that runs.
	fields := map[string]gjson.Result{}
	for key, value := range request.ForEach {
		name := strings.ToLower(key.Str)
		if _, twice := fields[name]; twice {
			return fmt.Errorf("the request has the key %q twice: send it once", run.Headline(name, 40))
		}
		fields[name] = value
	}
	if model == "" {
		model = fields["model"].Str
	}
	x.model = run.Model(string(x.provider.Provider) + "/" + model)
	if len(model) > maxModelName || x.model.Validate() != nil || run.Readable(model) != model {
		return errors.New(`the request names no model: set "model"`)
	}
	if fields["background"].Bool() {
		return errors.New(`a background response cannot be metered: leave out "background"`)
	}
	// A Chat Completions stream reports its usage only when it is asked to.
	if x.format == chatAPI && fields["stream"].Bool() {
		body, err := sjson.SetBytes(x.body, "stream_options.include_usage", true)
		if err != nil {
			return fmt.Errorf("ask for the stream's usage: %w", err)
		}
		x.body = body
	}
	return nil
}
