//go:build !linux

package reflink

import (
	"errors"
	"os"
)

func share(_, _ *os.File) error { return errors.ErrUnsupported }
