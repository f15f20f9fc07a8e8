package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Bounds is what dispatch-shim needs to keep a command within its limits.
type Bounds struct {
	Limits run.ResourceLimits `json:"limits,omitzero"`
	// MemoryFolders are the sandbox's own mounts whose files take up memory, such as a tmpfs.
	MemoryFolders []string `json:"memoryFolders,omitempty"`
}

func (s *Sandbox) bounds(p Policy) Bounds {
	bounds := Bounds{Limits: p.Limits}
	if s.Enabled() {
		bounds.MemoryFolders = s.memoryFolders(p)
	}
	return bounds
}

// underShim returns the command line that runs argv under `dispatch-shim limit`.
func underShim(shim string, bounds Bounds, argv []string) ([]string, error) {
	if shim == "" {
		return nil, errNoShim
	}
	encoded, err := json.Marshal(bounds)
	if err != nil {
		return nil, fmt.Errorf("encode the command's limits: %w", err)
	}
	return slices.Concat([]string{shim, "limit", string(encoded)}, argv), nil
}

var errNoShim = errors.New("the path of dispatch-shim is not configured")
