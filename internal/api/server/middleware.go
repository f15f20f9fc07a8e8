package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/dispatch/dispatch/internal/core/run"
)

// maxBodyBytes leaves room for the largest prompt, however it is escaped.
const maxBodyBytes = 8 * run.MaxPromptBytes

// middleware returns what runs before a route's handler. It authenticates the user, refuses input that the handler would
// ignore or misread, and applies the request's idempotency key.
func (s *server) middleware(target route) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		user, err := s.admit(r, target.audience)
		if err != nil {
			writeError(w, r, err)
			return
		}
		checked, err := checkRequest(r, ctx.Operation())
		if err != nil {
			writeError(w, r, err)
			return
		}
		handler := func(w http.ResponseWriter, r *http.Request) {
			next(admittedContext{humaContext: humago.NewContext(ctx.Operation(), r, w), user: user})
		}
		if err := s.serveOnce(w, checked, user, target, handler); err != nil {
			writeError(w, r, err)
		}
	}
}

// humaContext is an alias for embedding: a field named Context would hide the interface's own Context method.
type humaContext = huma.Context

// admittedContext hands the authenticated user from the middleware to Request.Resolve.
type admittedContext struct {
	humaContext
	user actor
}

// Unwrap lets humago.Unwrap reach the request and the response writer.
func (c admittedContext) Unwrap() huma.Context { return c.humaContext }

// checkRequest refuses what huma would let pass: a query that checkQuery rejects, or a body sent to a route that takes none.
// It returns a copy of the request that is normalized for huma.
func checkRequest(r *http.Request, operation *huma.Operation) (*http.Request, error) {
	query, err := checkQuery(r.URL.RawQuery, operation)
	if err != nil {
		return nil, err
	}
	if operation.RequestBody == nil {
		if err := decodeBody(http.MaxBytesReader(nil, r.Body, maxBodyBytes), &noBody{}); err != nil {
			return nil, err
		}
	}
	checked := r.Clone(r.Context())
	// huma has its own query parser, which reads a name with no value as "true". This way it sees exactly what was checked.
	checked.URL.RawQuery = query.Encode()
	// Every body is JSON, whatever its label. curl, for one, labels a body as a form unless it is told otherwise.
	checked.Header.Set("Content-Type", jsonMedia)
	return checked, nil
}

// noBody accepts only a body that says nothing: none at all, null or {}.
type noBody struct{}

// checkQuery accepts the parameters that an operation declares, each with a value of its type, and only a list more than once. It also accepts
// workspace, which a client may send with every request. Being strict is a matter of safety: if dryrun=true or dryRun=yes were
// ignored, the request would do for real what its sender only wanted to try.
func checkQuery(raw string, operation *huma.Operation) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, run.Invalidf("the query cannot be read (%v): percent-encode its values", err)
	}
	var declared []string
	types := map[string]string{"workspace": huma.TypeString}
	for _, parameter := range operation.Parameters {
		if parameter.In == "query" {
			declared = append(declared, parameter.Name)
			types[parameter.Name] = parameter.Schema.Type
		}
	}
	if len(declared) == 0 {
		declared = []string{"none"}
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		schemaType, known := types[name]
		if !known {
			return nil, run.Invalidf("unknown parameter %q: this route takes %s", name, strings.Join(declared, ", "))
		}
		if len(query[name]) > 1 && schemaType != huma.TypeArray {
			return nil, run.Invalidf("the parameter %s is given more than once: give it one value", name)
		}
		if err := checkParameter(name, schemaType, query.Get(name)); err != nil {
			return nil, err
		}
	}
	return query, nil
}

// checkParameter accepts only true and false for a boolean, and no negative number for an integer.
func checkParameter(name, schemaType, value string) error {
	switch schemaType {
	case huma.TypeBoolean:
		if value != "true" && value != "false" {
			return run.Invalidf("the parameter %s must be true or false, not %q", name, value)
		}
	case huma.TypeInteger:
		if _, err := strconv.ParseUint(value, 10, 63); err != nil {
			return run.Invalidf("the parameter %s must be a whole number, not %q", name, value)
		}
	}
	return nil
}

// decodeJSON is decodeBody in the form that huma calls.
func decodeJSON(data []byte, into any) error {
	return decodeBody(bytes.NewReader(data), into)
}

// decodeBody accepts an empty body, or exactly one JSON value with no unknown field.
func decodeBody(body io.Reader, into any) error {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return invalidBody(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return run.Invalidf("the request's body goes on after its JSON: send one value")
	}
	return nil
}

func invalidBody(cause error) error {
	return run.Invalidf("the request's body is not the JSON that this route takes: %v", cause)
}
