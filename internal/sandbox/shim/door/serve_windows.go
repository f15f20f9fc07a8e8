package door

import (
	"errors"
	"os"
)

// Listen fails, since on Windows the shim has no part that a door could lead to.
func Listen(string) (*os.File, error) { return nil, errors.ErrUnsupported }
