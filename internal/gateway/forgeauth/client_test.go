package forgeauth

import (
	"net/http"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
)

func TestOnlyARefusalIsExplained(t *testing.T) {
	t.Parallel()
	if err := ExplainRefusal(&forge.Error{Status: http.StatusUnauthorized}); !run.IsInvalid(err) || !strings.Contains(err.Error(), "dispatch credentials set") {
		t.Errorf("a wrong token gives %v", err)
	}
	if err := ExplainRefusal(&forge.Error{Status: http.StatusBadGateway}); run.IsInvalid(err) {
		t.Errorf("an outage gives the refusal %v", err)
	}
}
