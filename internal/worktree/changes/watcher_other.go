//go:build !linux

package changes

import "errors"

// Watcher exists only on Linux. Elsewhere each checkpoint compares every file.
type Watcher struct{}

// Watch always fails.
func Watch(string) (*Watcher, error) { return nil, errors.ErrUnsupported }

// Add always fails.
func (*Watcher) Add(string) (isNew bool, err error) { return false, errors.ErrUnsupported }

// Drain reports that anything may have changed.
func (*Watcher) Drain() Batch { return Batch{Lost: true} }

// Close does nothing.
func (*Watcher) Close() {}
