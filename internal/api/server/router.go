package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/dispatch/dispatch/internal/api"
)

const (
	jsonMedia    = "application/json"
	schemaPrefix = "#/components/schemas/"
)

// audience says who may call a route.
type audience int

const (
	// ownerOnly routes concern the host, its secrets or its settings. A console session cannot call them, even the owner's.
	ownerOnly audience = iota
	// ownerAndMembers routes are open to every user. A member sees only their own workspaces through them.
	ownerAndMembers
)

// route is what the middleware needs to know about one route.
type route struct {
	pattern  string
	audience audience
	// atomic is set by the option creates.
	atomic       bool
	maxBodyBytes int64
}

// router registers routes with huma, which parses each request into the handler's input type, encodes its result,
// and derives the OpenAPI description from both types.
type router struct {
	server *server
	api    huma.API
	routes []route
}

// routeGroup registers routes for one audience.
type routeGroup struct {
	*router
	audience audience
}

// newRouter registers all routes under /v1 on a mux.
func newRouter(s *server, mux *http.ServeMux) *router {
	r := &router{server: s, api: humago.New(mux, humaConfig())}
	s.addOwnerRoutes(routeGroup{r, ownerOnly})
	s.addMemberRoutes(routeGroup{r, ownerAndMembers})
	return r
}

// humaConfig does not start from huma.DefaultConfig, which would serve documentation routes and add a $schema link to each response.
func humaConfig() huma.Config {
	schemas := huma.NewMapRegistry(schemaPrefix, schemaName)
	schemas.RegisterTypeAlias(reflect.TypeFor[statusError](), reflect.TypeFor[api.Error]())
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info:     &huma.Info{Title: "Dispatch", Version: "1"},
			Security: []map[string][]string{{"token": {}}},
			Components: &huma.Components{
				Schemas:         schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
			OnAddOperation: []huma.AddOpFunc{makeBodyOptional},
		},
		Formats:      map[string]huma.Format{jsonMedia: {Marshal: encodeJSON, Unmarshal: decodeJSON}},
		Transformers: []huma.Transformer{emptyListForNil},
	}
}

// schemaName includes the package, as in "run.Request", because several packages have types with the same name.
func schemaName(t reflect.Type, hint string) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Name() == "" {
		return hint
	}
	return path.Base(t.PkgPath()) + "." + t.Name()
}

// makeBodyOptional lets a client leave out any request's body, which then counts as the zero value of its type.
func makeBodyOptional(_ *huma.OpenAPI, operation *huma.Operation) {
	if operation.RequestBody != nil {
		operation.RequestBody.Required = false
	}
}

// emptyListForNil makes a list with no items encode as [] and not as null.
func emptyListForNil(_ huma.Context, _ string, body any) (any, error) {
	value := reflect.ValueOf(body)
	if value.Kind() == reflect.Slice && value.IsNil() {
		return []struct{}{}, nil
	}
	return body, nil
}

// encodeJSON writes a response's body. It ignores a failed write, which means that the client has gone: huma would panic on it.
func encodeJSON(w io.Writer, body any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("encode a response: %w", err)
	}
	_, _ = w.Write(append(data, '\n'))
	return nil
}

// jsonResponse is the form in which huma takes a response's body.
type jsonResponse[Out any] struct{ Body Out }

// handle registers a route that responds with the JSON of the handler's result. A pattern is a method and a path, as for http.ServeMux.
func handle[In, Out any](group routeGroup, pattern string, handler func(context.Context, *In) (Out, error), summary string, options ...func(*route)) {
	huma.Register(group.api, group.operation(pattern, summary, options...), func(ctx context.Context, in *In) (*jsonResponse[Out], error) {
		out, err := handler(ctx, in)
		if err != nil {
			return nil, toStatusError(pattern, err)
		}
		return &jsonResponse[Out]{Body: out}, nil
	})
}

// rawResponse describes, for the OpenAPI document, the response of a handler that writes its own.
type rawResponse struct {
	status      int
	description string
	media       string
	// item is the type of each event's data, for a stream of server-sent events.
	item reflect.Type
}

var webSocket = rawResponse{status: http.StatusSwitchingProtocols, description: "A WebSocket."}

func downloadOf(media string) rawResponse {
	return rawResponse{status: http.StatusOK, description: "OK", media: media}
}

func eventsOf[Item any]() rawResponse {
	description := "Server-sent events. The schema is that of each one's data."
	return rawResponse{status: http.StatusOK, description: description, media: eventStreamMedia, item: reflect.TypeFor[Item]()}
}

// handleRaw registers a route whose handler writes the response itself. It may return an error only while it has written nothing.
func handleRaw[In any](group routeGroup, pattern string, handler func(http.ResponseWriter, *http.Request, *In) error, response rawResponse, summary string) {
	described := &huma.Response{Description: response.description}
	if response.media != "" {
		content := &huma.MediaType{}
		if response.item != nil {
			content.Schema = group.api.OpenAPI().Components.Schemas.Schema(response.item, true, "Empty")
		}
		described.Content = map[string]*huma.MediaType{response.media: content}
	}
	operation := group.operation(pattern, summary)
	operation.DefaultStatus = response.status
	operation.Responses = map[string]*huma.Response{fmt.Sprint(response.status): described}

	huma.Register(group.api, operation, func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			if err := handler(w, r, in); err != nil {
				writeError(w, r, err)
			}
		}}, nil
	})
}

// operation records a route, and returns its description for huma.
func (g routeGroup) operation(pattern, summary string, options ...func(*route)) huma.Operation {
	added := route{pattern: pattern, audience: g.audience, maxBodyBytes: maxBodyBytes}
	for _, option := range options {
		option(&added)
	}
	g.routes = append(g.routes, added)

	method, routePath, _ := strings.Cut(pattern, " ")
	resource, _, _ := strings.Cut(strings.TrimPrefix(routePath, "/v1/"), "/")
	operation := huma.Operation{
		Method:       method,
		Path:         routePath,
		Summary:      summary,
		Tags:         []string{resource},
		Middlewares:  huma.Middlewares{g.server.middleware(added)},
		MaxBodyBytes: added.maxBodyBytes,
		// There is no time limit, so that a large prompt can arrive over a slow link.
		BodyReadTimeout: -1,
		// decodeJSON checks the body's shape, and the use cases check its values, with messages that name a remedy.
		SkipValidateBody: true,
	}
	if g.audience == ownerOnly {
		operation.Description = "Only for the server's owner."
	}
	if method == http.MethodPost {
		operation.Parameters = []*huma.Param{{
			Name:        api.IdempotencyHeader,
			In:          "header",
			Description: "A unique key, such as a UUID. For 24 hours, the same request with it gets the first answer and does nothing more.",
			Schema:      &huma.Schema{Type: huma.TypeString},
		}}
	}
	return operation
}
