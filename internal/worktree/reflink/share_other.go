//go:build !linux && !darwin

package reflink

import (
	"context"
	"errors"
)

// Name is what Linux calls the technique.
const Name = "reflink"

// Tree needs Linux or macOS.
func Tree(context.Context, string, string) error { return errors.ErrUnsupported }
