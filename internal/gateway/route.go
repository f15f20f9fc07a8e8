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

// route is an endpoint that a run may use. All others are closed, so that the
// key serves for no files, batches or other spending that is not metered.
type route struct {
	// request matches the method and the path below the base URL. A group holds the model's name.
	request *regexp.Regexp
	// api is nil where nothing is billed.
	api *api
}

func allow(pattern string, a *api) route { return route{regexp.MustCompile("^" + pattern + "$"), a} }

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

// match finds a request's route, and the model if the path names it.
func (v vendor) match(r *http.Request) (a *api, model string, allowed bool) {
	path, mounted := strings.CutPrefix(r.URL.Path, v.mount)
	for _, route := range v.routes {
		if groups := route.request.FindStringSubmatch(r.Method + " " + path); mounted && groups != nil {
			return route.api, strings.Join(groups[1:], ""), true
		}
	}
	return nil, "", false
}

func (g *Gateway) serveModel(w http.ResponseWriter, r *http.Request) {
	p := g.provider
	api, model, allowed := p.match(r)
	if !allowed {
		g.refuse(w, http.StatusNotFound, fmt.Sprintf("the gateway does not serve %s %s: this run may use the inference endpoints under %s only",
			r.Method, run.Headline(r.URL.Path, 200), p.mount))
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
	x := &exchange{Gateway: g, provider: p, api: api, body: body}
	if err == nil && api != nil {
		err = x.inspect(model)
	}
	if err != nil {
		g.refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	proxy := httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) { p.aim(pr.Out, strings.TrimPrefix(r.URL.Path, p.mount)) },
		// The agent's own context, unlike the proxy's, relays no interim response with headers that were not cleaned.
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

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// inspect learns the model of a billable request, and makes sure that its reply can be metered.
func (x *exchange) inspect(model string) error {
	request := gjson.ParseBytes(x.body)
	if !json.Valid(x.body) || !request.IsObject() {
		return errors.New("the request is not a JSON object: send it as plain JSON, not compressed")
	}
	// Servers disagree on which of two keys counts, so the model billed might not be the model run.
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
	var err error
	if x.api == chatAPI && fields["stream"].Bool() {
		x.body, err = sjson.SetBytes(x.body, "stream_options.include_usage", true)
	}
	return err
}
