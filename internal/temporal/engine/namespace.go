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

// prepareNamespace checks the namespace and registers the search attributes that it lacks.
func (e *Engine) prepareNamespace(ctx context.Context) error {
	namespace := e.cfg.Namespace
	_, err := e.client.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	if is[*serviceerror.NamespaceNotFound](err) {
		return fmt.Errorf("there is no Temporal namespace %q; an administrator must run: temporal operator namespace create --namespace %s --retention 30d", namespace, namespace)
	} else if err != nil {
		return fmt.Errorf("read the Temporal namespace %q (check the API key or certificate): %w", namespace, err)
	}

	missing, err := e.unusableAttributes(ctx)
	if err != nil || len(missing) == 0 {
		return err
	}
	if err := e.register(ctx, missing); err != nil {
		return fmt.Errorf("register search attributes in Temporal: %w; an administrator must run: temporal operator search-attribute create --namespace %s --name %s --type Keyword",
			err, namespace, strings.Join(missing, " --type Keyword --name "))
	}
	// Temporal accepts a new attribute only after its namespace cache has been refreshed.
	for len(missing) > 0 && err == nil {
		select {
		case <-ctx.Done():
			return fmt.Errorf("the search attributes %s did not become usable; they must be of type Keyword: %w", strings.Join(missing, ", "), ctx.Err())
		case <-time.After(250 * time.Millisecond):
			missing, err = e.unusableAttributes(ctx)
		}
	}
	return err
}

// unusableAttributes asks by query, which needs no operator rights and, through
// STARTS_WITH, also fails for an attribute of another type than Keyword.
func (e *Engine) unusableAttributes(ctx context.Context) (names []string, err error) {
	for _, name := range e.cfg.SearchAttributes {
		_, err := e.client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
			PageSize: 1,
			Query:    fmt.Sprintf("WorkflowId = 'none' AND `%s` STARTS_WITH 'none'", name),
		})
		if is[*serviceerror.InvalidArgument](err) {
			names = append(names, name)
		} else if err != nil {
			return nil, fmt.Errorf("check the search attribute %s in Temporal: %w", name, err)
		}
	}
	return names, nil
}

func (e *Engine) register(ctx context.Context, names []string) error {
	operator := e.client.OperatorService()
	known, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: e.cfg.Namespace})
	if err != nil {
		return err
	}
	request := &operatorservice.AddSearchAttributesRequest{Namespace: e.cfg.Namespace, SearchAttributes: map[string]enums.IndexedValueType{}}
	for _, name := range names {
		if kind, ok := known.GetCustomAttributes()[name]; ok && kind != enums.INDEXED_VALUE_TYPE_KEYWORD {
			return fmt.Errorf("%s exists with the type %s, and must be removed first", name, kind)
		}
		request.SearchAttributes[name] = enums.INDEXED_VALUE_TYPE_KEYWORD
	}
	// Another server that starts at the same moment may get there first.
	if _, err = operator.AddSearchAttributes(ctx, request); is[*serviceerror.AlreadyExists](err) {
		return nil
	}
	return err
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
