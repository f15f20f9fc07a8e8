package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/tape"
	"github.com/dispatch/dispatch/internal/gateway/upstream"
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
		allow(`POST `+geminiModels+`/(`+modelName+`):countTokens`, nil),
		allow(`GET `+geminiModels+`(?:/`+modelName+`)?`, nil),
	}
)

// api is one of the APIs that agents speak.
type api struct {
	// mount is the path on the gateway that the agent uses as its base URL.
	mount  string
	routes []route
}

var apis = map[run.Provider]api{
	run.Anthropic: {mount: "/anthropic", routes: anthropicRoutes},
	run.OpenAI:    {mount: "/openai/v1", routes: openAIRoutes},
	run.Gemini:    {mount: "/gemini", routes: geminiRoutes},
}

// match finds the route of a request, and returns the request without its body.
func (a api) match(r *http.Request) (request modelRequest, allowed bool) {
	path, mounted := strings.CutPrefix(r.URL.Path, a.mount)
	if !mounted {
		return modelRequest{}, false
	}
	for _, route := range a.routes {
		if groups := route.request.FindStringSubmatch(r.Method + " " + path); groups != nil {
			request.Request = upstream.Request{Method: r.Method, Path: path, Query: r.URL.Query(), Header: r.Header}
			request.format = route.format
			request.model = strings.Join(groups[1:], "")
			return request, true
		}
	}
	return modelRequest{}, false
}

// serveModel checks a request for the model's API and forwards it.
func (g *Gateway) serveModel(w http.ResponseWriter, r *http.Request) {
	request, allowed := apis[g.api].match(r)
	if !allowed || (request.format == nil && g.config.Tape.Playing()) {
		g.refuse(w, http.StatusNotFound, fmt.Sprintf("the gateway does not serve %s %s: this run may use the inference endpoints under %s only",
			r.Method, run.Headline(r.URL.Path, 200), apis[g.api].mount))
		return
	}
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	default:
		g.refuse(w, http.StatusTooManyRequests, fmt.Sprintf("this run has %d model requests open: wait for one to end", maxInFlight))
		return
	}
	body, err := readRequestBody(r)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		g.refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is over %d MiB: send less at once", maxBodyBytes>>20))
		return
	}
	if err != nil {
		g.refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	if err := request.readBody(g.config.Secrets.Line(body)); err != nil {
		g.refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	g.forward(w, r, request)
}

// forward gets the response to a request, and has a reverse proxy stream it to the agent.
func (g *Gateway) forward(w http.ResponseWriter, r *http.Request, request modelRequest) {
	answer := g.answerOnTape
	if request.format == nil {
		answer = g.sendUnbilled
	}
	proxy := httputil.ReverseProxy{
		// The proxy's own copy of the request is not used. Its context has a trace hook that
		// would relay 1xx responses to the agent, with headers that have not been redacted.
		Rewrite:       func(*httputil.ProxyRequest) {},
		Transport:     roundTripper(func(*http.Request) (*http.Response, error) { return answer(r.Context(), request) }),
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

// answerOnTape is answer, for a run that records its replies or plays another's.
func (g *Gateway) answerOnTape(ctx context.Context, request modelRequest) (*http.Response, error) {
	asked := tape.Request{Body: request.Body, OffersTools: request.offersTools}
	response, err := g.config.Tape.Reply(ctx, asked, func() (*http.Response, error) { return g.answer(ctx, request) })
	if failure, ok := errors.AsType[*run.Failure](err); ok && failure.Code == run.CodeRecordingEnded {
		return g.notAdmitted(failure)
	}
	return response, err
}
