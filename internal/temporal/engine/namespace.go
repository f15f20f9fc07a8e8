package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
)

// attributePollInterval is how often Temporal is asked whether a new search attribute has become usable.
const attributePollInterval = 250 * time.Millisecond

// prepareNamespace checks that the namespace exists, and registers the search attributes that it lacks.
func (e *Engine) prepareNamespace(ctx context.Context) error {
	namespace := e.cfg.Namespace
	_, err := e.client.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	if is[*serviceerror.NamespaceNotFound](err) {
		return fmt.Errorf("there is no Temporal namespace %q; an administrator must run: temporal operator namespace create --namespace %s --retention 30d", namespace, namespace)
	}
	if err != nil {
		return fmt.Errorf("read the Temporal namespace %q (check the API key or certificate): %w", namespace, err)
	}

	missing, err := e.unusableAttributes(ctx)
	if err != nil {
		return err
	}
	if len(missing) == 0 {
		return nil
	}
	if err := e.registerAttributes(ctx, missing); err != nil {
		return fmt.Errorf("register search attributes in Temporal: %w; an administrator must run: temporal operator search-attribute create --namespace %s --name %s --type Keyword",
			err, namespace, strings.Join(missing, " --type Keyword --name "))
	}
	return e.awaitAttributes(ctx, missing)
}

// awaitAttributes returns once the attributes that were missing can be used.
// Temporal accepts a new attribute only after it has refreshed its cache of namespaces.
func (e *Engine) awaitAttributes(ctx context.Context, missing []string) error {
	for len(missing) > 0 {
		select {
		case <-ctx.Done():
			return fmt.Errorf("the search attributes %s did not become usable; they must be of type Keyword: %w", strings.Join(missing, ", "), ctx.Err())
		case <-time.After(attributePollInterval):
		}
		var err error
		missing, err = e.unusableAttributes(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

// unusableAttributes lists the search attributes that Temporal refuses in a query. Unlike listing the attributes,
// a query needs no operator's rights. With STARTS_WITH it is also refused for an attribute of another type than Keyword.
func (e *Engine) unusableAttributes(ctx context.Context) ([]string, error) {
	var unusable []string
	for _, name := range e.cfg.SearchAttributes {
		_, err := e.client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
			PageSize: 1,
			Query:    fmt.Sprintf("WorkflowId = 'none' AND `%s` STARTS_WITH 'none'", name),
		})
		if is[*serviceerror.InvalidArgument](err) {
			unusable = append(unusable, name)
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("check the search attribute %s in Temporal: %w", name, err)
		}
	}
	return unusable, nil
}

// registerAttributes adds keyword search attributes to the namespace. It needs an operator's rights.
func (e *Engine) registerAttributes(ctx context.Context, names []string) error {
	operator := e.client.OperatorService()
	known, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: e.cfg.Namespace})
	if err != nil {
		return err
	}
	request := &operatorservice.AddSearchAttributesRequest{Namespace: e.cfg.Namespace, SearchAttributes: map[string]enums.IndexedValueType{}}
	for _, name := range names {
		kind, exists := known.GetCustomAttributes()[name]
		if exists && kind != enums.INDEXED_VALUE_TYPE_KEYWORD {
			return fmt.Errorf("%s exists with the type %s, and must be removed first", name, kind)
		}
		request.SearchAttributes[name] = enums.INDEXED_VALUE_TYPE_KEYWORD
	}
	_, err = operator.AddSearchAttributes(ctx, request)
	if is[*serviceerror.AlreadyExists](err) {
		return nil // Another server that started at the same moment got there first.
	}
	return err
}

// is reports whether err is, or wraps, an error of the type E.
func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
