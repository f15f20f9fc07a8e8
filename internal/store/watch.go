package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lib/pq"
)

// Topic names a kind of change that can be watched. A notification carries no data, and may be spurious: the watcher reads the rows again.
type Topic string

// Outbox is notified when a message has been added to the outbox.
const Outbox Topic = "outbox"

// Membership is notified when a member has been added, changed or removed.
const Membership Topic = "members"

// RunTopic is notified when a run has new events, or has itself changed.
func RunTopic(runID string) Topic { return Topic("run " + runID) }

// ControlTopic is notified when a chain is stopped, steered, paused or resumed, or when one of its approvals changes.
func ControlTopic(chainID string) Topic { return Topic("control " + chainID) }

// SubagentsTopic is notified when one of a run's subagents changes.
func SubagentsTopic(runID string) Topic { return Topic("subagents " + runID) }

// QueueTopic is notified whenever a space is stored, which includes each time that a run joins or leaves its queue.
func QueueTopic(spaceID string) Topic { return Topic("queue " + spaceID) }

// WorkspaceTopic is notified when anything that a workspace lists may have changed: its runs, spaces, agents, skills,
// approvals, incidents, goals, tickets and so on.
func WorkspaceTopic(workspaceID string) Topic { return Topic("workspace " + workspaceID) }

// AnyWorkspace is notified together with every WorkspaceTopic.
const AnyWorkspace Topic = "workspaces"

// notifyWorkspace notifies those who watch a workspace's lists.
func (tx *Tx) notifyWorkspace(workspaceID string) {
	tx.Notify(WorkspaceTopic(workspaceID))
	tx.Notify(AnyWorkspace)
}

// Watch returns a channel that receives after a commit, on any host, has notified one of the topics. Several commits may cause one receive.
// Call it before reading the rows, so that no change can fall between the read and the watch.
func (s *Store) Watch(topics ...Topic) (woken <-chan struct{}, stop func()) {
	return s.hub.watch(topics)
}

// Await calls done at once and again after each notification of the topics, until it reports true or fails.
func (s *Store) Await(ctx context.Context, done func() (bool, error), topics ...Topic) error {
	woken, stop := s.Watch(topics...)
	defer stop()
	for {
		finished, err := done()
		if err != nil {
			return err
		}
		if finished {
			return nil
		}
		select {
		case <-woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Notify wakes a topic's watchers once the transaction has committed.
func (tx *Tx) Notify(topic Topic) {
	if !slices.Contains(tx.topics, topic) {
		tx.topics = append(tx.topics, topic)
	}
}

// channel is the PostgreSQL LISTEN channel that carries all topics.
const channel = "dispatch"

// broadcast passes the transaction's topics to the other hosts. PostgreSQL delivers them only if the transaction commits.
func (tx *Tx) broadcast(ctx context.Context) error {
	if !tx.postgres || len(tx.topics) == 0 {
		return nil
	}
	return tx.execute(ctx, "notify the other hosts",
		`SELECT pg_notify($1, topic) FROM unnest($2::text[]) AS topic`, channel, pq.Array(tx.topics))
}

// hub delivers notifications to the watchers in this process.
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

// wakeEach never blocks. A watcher's channel holds one notification, and a second would tell it nothing new.
func wakeEach(watchers []chan struct{}) {
	for _, woken := range watchers {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
}

// listener passes the notifications of all hosts from PostgreSQL to the hub.
type listener struct {
	pq   *pq.Listener
	done chan struct{}
}

func listen(address string, h *hub) (*listener, error) {
	l := &listener{pq: pq.NewListener(address, 100*time.Millisecond, time.Second, nil), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		for notification := range l.pq.Notify {
			if notification == nil { // The connection was lost and is back, so any notification may have been missed.
				h.wakeAll()
			} else {
				h.wake(Topic(notification.Extra))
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
