package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lib/pq"
)

// Topic names something that can be watched. A wake-up carries no data: read the rows again.
type Topic string

// Outbox wakes when there is work for the relay.
const Outbox Topic = "outbox"

// Membership wakes when a member has been changed or removed.
const Membership Topic = "members"

// RunTopic wakes for a run's new events and for changes to its log.
func RunTopic(runID string) Topic { return Topic("run " + runID) }

// ControlTopic wakes when a chain is stopped, steered, paused or resumed, or an approval of it is settled.
func ControlTopic(chainID string) Topic { return Topic("control " + chainID) }

// SubagentsTopic wakes when the log of one of a run's subagents changes.
func SubagentsTopic(runID string) Topic { return Topic("subagents " + runID) }

// QueueTopic wakes when a space's turn may have passed on.
func QueueTopic(spaceID string) Topic { return Topic("queue " + spaceID) }

// WorkspaceTopic wakes when one of a workspace's lists may have changed: its runs, spaces, agents, skills, approvals, incidents or records.
func WorkspaceTopic(workspaceID string) Topic { return Topic("workspace " + workspaceID) }

// AnyWorkspace wakes with every WorkspaceTopic.
const AnyWorkspace Topic = "workspaces"

func (tx *Tx) touch(workspaceID string) {
	tx.Notify(WorkspaceTopic(workspaceID))
	tx.Notify(AnyWorkspace)
}

// Watch returns a channel that is ready after any commit, on any host, that touched one of the topics.
// Call it before the first read, so that nothing falls between the two.
func (s *Store) Watch(topics ...Topic) (woken <-chan struct{}, stop func()) {
	return s.hub.watch(topics)
}

// Await calls done now and after each wake-up, until it reports true or fails.
func (s *Store) Await(ctx context.Context, done func() (bool, error), topics ...Topic) error {
	woken, stop := s.Watch(topics...)
	defer stop()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Notify wakes a topic's watchers when the transaction commits.
func (tx *Tx) Notify(topic Topic) {
	if !slices.Contains(tx.topics, topic) {
		tx.topics = append(tx.topics, topic)
	}
}

const channel = "dispatch"

func (tx *Tx) broadcast(ctx context.Context) error {
	if !tx.postgres || len(tx.topics) == 0 {
		return nil
	}
	return tx.exec(ctx, `SELECT pg_notify($1, topic) FROM unnest($2::text[]) AS topic`, channel, pq.Array(tx.topics))
}

type hub struct {
	mu       sync.Mutex
	watchers map[Topic][]chan struct{}
}

func (h *hub) watch(topics []Topic) (<-chan struct{}, func()) {
	woken := make(chan struct{}, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers == nil {
		h.watchers = map[Topic][]chan struct{}{}
	}
	for _, topic := range topics {
		h.watchers[topic] = append(h.watchers[topic], woken)
	}
	return woken, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, topic := range topics {
			h.watchers[topic] = slices.DeleteFunc(h.watchers[topic], func(c chan struct{}) bool { return c == woken })
			if len(h.watchers[topic]) == 0 {
				delete(h.watchers, topic)
			}
		}
	}
}

func (h *hub) wake(topics ...Topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, topic := range topics {
		wakeEach(h.watchers[topic])
	}
}

func (h *hub) wakeAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, watchers := range h.watchers {
		wakeEach(watchers)
	}
}

func wakeEach(watchers []chan struct{}) {
	for _, woken := range watchers {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
}

// listener brings PostgreSQL's notifications to the hub.
type listener struct {
	pq   *pq.Listener
	done chan struct{}
}

func listen(address string, h *hub) (*listener, error) {
	l := &listener{pq: pq.NewListener(address, 100*time.Millisecond, time.Second, nil), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		for note := range l.pq.Notify {
			if note == nil { // reconnected: anything may have been missed
				h.wakeAll()
			} else {
				h.wake(Topic(note.Extra))
			}
		}
	}()
	return l, l.pq.Listen(channel)
}

func (l *listener) close() error {
	err := l.pq.Close()
	<-l.done
	return err
}
