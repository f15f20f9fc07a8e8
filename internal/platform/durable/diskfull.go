package durable

import (
	"context"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/platform/retry"
)

// diskFullMessages are how Linux, macOS, Windows and SQLite report a write that found no room.
var diskFullMessages = []string{"no space left on device", "disk quota exceeded", "disc quota exceeded", "not enough space on the disk", "disk is full"}

// SaysDiskFull reports whether an error message names a full disk.
// It goes by the text, since such errors also come from other programs, and are read back from the database.
func SaysDiskFull(message string) bool {
	message = strings.ToLower(message)
	for _, known := range diskFullMessages {
		if strings.Contains(message, known) {
			return true
		}
	}
	return false
}

// IsDiskFull reports whether err, which may be nil, was caused by a full disk.
func IsDiskFull(err error) bool { return err != nil && SaysDiskFull(err.Error()) }

// RetryWhileFull repeats a write that finds the disk full, after pauses that double from a quarter of a second and add up to
// about 16 seconds. That is time for the server to end the run that filled the disk, and to release its reserve.
func RetryWhileFull(ctx context.Context, write func() error) error {
	policy := retry.Policy{Delay: 250 * time.Millisecond, MaxDelay: 8 * time.Second, MaxTries: 7, Retryable: IsDiskFull}
	var writeErr error
	// Even if ctx ends during a wait, the caller needs to see that the disk was full.
	_ = policy.Do(ctx, func() error {
		writeErr = write()
		return writeErr
	})
	return writeErr
}
