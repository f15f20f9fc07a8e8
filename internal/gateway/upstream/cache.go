package upstream

import (
	"sync"
	"time"
)

// cacheLife is how long a list of models is kept, and how long a chain of credentials is used before
// its files and settings are read again.
// So a person who signs in anew need not restart the server.
const cacheLife = 5 * time.Minute

// expiring keeps values by key, each for cacheLife. The zero value is ready to use.
type expiring[T any] struct {
	mu      sync.Mutex
	entries map[string]timed[T]
}

type timed[T any] struct {
	value T
	at    time.Time
}

// get returns the value under a key, and first calls create if there is none. A failure is not kept.
func (c *expiring[T]) get(key string, create func() (T, error)) (T, error) {
	if value, found := c.lookUp(key); found {
		return value, nil
	}
	// The lock is not held meanwhile, so that one slow server holds up nobody else. Two callers may thus both create a value.
	value, err := create()
	if err != nil {
		return value, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[string]timed[T]{}
	}
	c.entries[key] = timed[T]{value: value, at: time.Now()}
	return value, nil
}

func (c *expiring[T]) lookUp(key string) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other, entry := range c.entries {
		if time.Since(entry.at) > cacheLife {
			delete(c.entries, other)
		}
	}
	entry, found := c.entries[key]
	return entry.value, found
}
