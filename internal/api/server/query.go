package server

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

// parameterType is the JSON Schema type of a query parameter.
type parameterType string

const (
	textParameter    parameterType = "string"
	booleanParameter parameterType = "boolean"
	// integerParameter is never negative.
	integerParameter parameterType = "integer"
)

// parameterTypes has every query parameter that a route may declare. A name means the same on all routes.
var parameterTypes = map[string]parameterType{
	"approver": booleanParameter,
	"dryRun":   booleanParameter,
	"follow":   booleanParameter,
	"force":    booleanParameter,
	"history":  booleanParameter,
	"purge":    booleanParameter,
	"stat":     booleanParameter,
	"wait":     booleanParameter,

	"after":  integerParameter,
	"before": integerParameter,
	"edit":   integerParameter,
	"limit":  integerParameter,

	"agent":     textParameter,
	"by":        textParameter,
	"email":     textParameter,
	"family":    textParameter,
	"keys":      textParameter,
	"name":      textParameter,
	"path":      textParameter,
	"query":     textParameter,
	"repo":      textParameter,
	"since":     textParameter,
	"space":     textParameter,
	"status":    textParameter,
	"term":      textParameter,
	"workspace": textParameter,
}

func (t parameterType) check(name, value string) error {
	switch t {
	case booleanParameter:
		if value != "true" && value != "false" {
			return run.Invalidf("the parameter %s must be true or false, not %q", name, value)
		}
	case integerParameter:
		if _, err := strconv.ParseUint(value, 10, 63); err != nil {
			return run.Invalidf("the parameter %s must be a whole number, not %q", name, value)
		}
	}
	return nil
}

// strict refuses a request that has anything which the route would not read, or would misread, before next sees it.
func (r route) strict(next handler) handler {
	return func(w http.ResponseWriter, request *http.Request) error {
		query, err := r.parseQuery(request.URL.RawQuery)
		if err != nil {
			return err
		}
		// FormValue then gives what was checked. Left alone, it would also take parameters out of a body that is labelled as a form.
		request.Form, request.PostForm = query, url.Values{}
		if r.in == nil {
			if _, err := decodeBody[noBody](request); err != nil {
				return err
			}
		}
		return next(w, request)
	}
}

// parseQuery takes the parameters that the route declares, and workspace, which a client may send with every request.
func (r route) parseQuery(raw string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, run.Invalidf("the query cannot be read (%v): percent-encode its values", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if name != "workspace" && !slices.Contains(r.query, name) {
			known := "none"
			if len(r.query) > 0 {
				known = strings.Join(r.query, ", ")
			}
			return nil, run.Invalidf("unknown parameter %q: this route takes %s", name, known)
		}
		if len(query[name]) > 1 {
			return nil, run.Invalidf("the parameter %s is given more than once: give it one value", name)
		}
		if err := parameterTypes[name].check(name, query.Get(name)); err != nil {
			return nil, err
		}
	}
	return query, nil
}

// locateFromBody is locate for a scope from a request's body. If that names no workspace, the query's counts.
func (s *server) locateFromBody(r *http.Request, scope api.Scope) (place, error) {
	if scope.Workspace == "" {
		scope.Workspace = r.URL.Query().Get("workspace")
	}
	return s.locate(r.Context(), scope)
}
