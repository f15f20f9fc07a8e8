package gateway

import (
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/upstream"
)

// A target that has failed without saying when to try again is avoided for firstCoolDown, and twice as long after each further failure.
const (
	firstCoolDown = 2 * time.Second
	maxCoolDown   = time.Minute
)

// Target is a model with a credential: a run's own, or one of its fallbacks.
type Target struct {
	Upstream upstream.Config
	Model    run.Model
	// Entry is what is known of the model.
	Entry catalog.Entry
	// Source says where the credential came from, for the run's log.
	Source string
	// LimitID is the id under which the ledger keeps the target's rate limit.
	LimitID string
}

// target is a Target in use, with what the gateway has learned about it.
type target struct {
	Target
	endpoint *upstream.Endpoint
	// position is 0 for the run's own model, and counts the fallbacks from 1.
	position    int
	translators translators

	mu sync.Mutex
	// coolDown is the length of the current wait after a failure, and coolUntil its end.
	coolDown  time.Duration
	coolUntil time.Time
	// lastFailure says why the target last failed.
	lastFailure string
	// broken is set once the target has failed in a way that does not pass by itself.
	broken bool
	// refused holds what the target has turned down in earlier requests.
	refused map[refusable]bool
}

func newTargets(configured []Target) ([]*target, error) {
	var targets []*target
	for position, config := range configured {
		config.Upstream.API = config.Model.API()
		config.Upstream.Impatient = position < len(configured)-1
		endpoint, err := upstream.New(config.Upstream)
		if err != nil {
			return nil, err
		}
		targets = append(targets, &target{Target: config, endpoint: endpoint, position: position, refused: map[refusable]bool{}})
	}
	return targets, nil
}

// refusable is something that the gateway stops sending to a target once that has refused it.
type refusable int

const (
	// usageOption is the request for the usage of a Chat Completions stream.
	usageOption refusable = iota
	// effortOption is the level of effort.
	effortOption
	// untranslatedRequests are the agent's requests as they are, which were written for another model.
	untranslatedRequests
)

func (t *target) refuses(what refusable) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.refused[what]
}

// noteRefusal records a refusal, and reports whether it is news.
func (t *target) noteRefusal(what refusable) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.refused[what]
	t.refused[what] = true
	return !known
}

// noteBroken records that the target has a fault which the user must mend, and reports whether that is news.
func (t *target) noteBroken() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.broken
	t.broken = true
	return !known
}

// noteFailure records why the target failed. Unless the provider has named a reset time, which the ledger keeps, it starts a cool-down.
func (t *target) noteFailure(failure *run.Failure, hasResetTime bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// What follows the parenthesis is the remedy, which does not apply while a fallback serves.
	t.lastFailure = failure.Message
	if end := strings.LastIndex(failure.Message, "): "); end >= 0 {
		t.lastFailure = failure.Message[:end+1]
	}
	if !hasResetTime {
		t.coolDown = min(max(2*t.coolDown, firstCoolDown), maxCoolDown)
		t.coolUntil = time.Now().Add(t.coolDown)
	}
}

// noteSuccess ends the cool-down. It is called at the end of a reply, since a server may fail every one half way.
func (t *target) noteSuccess() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.coolDown = 0
	t.coolUntil = time.Time{}
	t.lastFailure = ""
}

func (t *target) coolingDown() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Now().Before(t.coolUntil)
}

// whyNotServing says why calls have gone to a later target.
func (t *target) whyNotServing() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lastFailure == "" {
		return string(t.Model) + " is waiting for a rate limit to reset"
	}
	return t.lastFailure
}
