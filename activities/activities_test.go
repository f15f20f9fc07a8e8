package activities

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// nameRegistry notes the names that are registered with it.
type nameRegistry struct {
	worker.ActivityRegistry
	names []string
}

func (r *nameRegistry) RegisterActivityWithOptions(_ any, options activity.RegisterOptions) {
	r.names = append(r.names, options.Name)
}

// The compiler checks the types of what is registered, but cannot tell that an activity was left out.
func TestEveryActivityOfTheContractIsRegistered(t *testing.T) {
	source, err := os.ReadFile("../internal/temporal/contract/activities.go")
	if err != nil {
		t.Fatal(err)
	}
	var declared []string
	for _, match := range regexp.MustCompile(`Activity\[.*\] = "(\w+)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, string(match[1]))
	}

	var registry nameRegistry
	Register(&registry, &Activities{})

	slices.Sort(declared)
	slices.Sort(registry.names)
	if diff := cmp.Diff(declared, registry.names); diff != "" {
		t.Errorf("the activities (-declared +registered):\n%s", diff)
	}
}

func TestOnlyErrorsThatNoRetryCanMendAreFinal(t *testing.T) {
	for _, c := range []struct {
		err error
		// wantType is empty for an error that is retried.
		wantType string
	}{
		{fmt.Errorf("check: %w", run.Failf(run.BudgetExceeded, "It is spent.")), string(run.BudgetExceeded)},
		{run.Invalidf("the prompt is empty"), contract.InvalidRequest},
		{fmt.Errorf("run 1: %w", store.ErrNotFound), contract.InvalidRequest},
		{errors.New("connection refused"), ""},
	} {
		gotType := ""
		if final, ok := errors.AsType[*temporal.ApplicationError](markFinal(c.err)); ok && final.NonRetryable() {
			gotType = final.Type()
		}
		if gotType != c.wantType {
			t.Errorf("%q is final with the type %q, want %q", c.err, gotType, c.wantType)
		}
	}
}
