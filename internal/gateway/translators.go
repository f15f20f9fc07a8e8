package gateway

import (
	"crypto/rand"
	"net/http"
	"slices"
	"sync"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

// maxKeptReplies limits the replies whose signatures are kept for one target. A model needs only those of its current turn.
const maxKeptReplies = 500

// translators holds what the translations for one target pass on to each other. The zero value is ready to use.
type translators struct {
	mu sync.Mutex
	// idle are the clients that no translation is using. Each remembers which features the target has refused.
	idle []*translator
	// replies are the target's latest replies with tool calls, as it wrote them, the oldest first.
	replies []chat.Message
}

// translator is a client of a model, which sends its requests through the translation that is using it.
type translator struct {
	modelapi.Provider
	model run.Model
	user  http.RoundTripper
}

func (t *translator) RoundTrip(r *http.Request) (*http.Response, error) { return t.user.RoundTrip(r) }

// take returns a client for the sole use of a translation, until that calls release.
func (ts *translators) take(model run.Model, traits chat.Traits, user http.RoundTripper) (*translator, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if i := slices.IndexFunc(ts.idle, func(client *translator) bool { return client.model == model }); i >= 0 {
		client := ts.idle[i]
		ts.idle = slices.Delete(ts.idle, i, i+1)
		client.user = user
		return client, nil
	}
	client := &translator{model: model, user: user}
	var err error
	// The address and the token are never used, since the requests do not leave the process.
	client.Provider, err = modelapi.New(modelapi.Config{Model: model, Traits: traits, Gateway: "https://gateway", Token: "none", CacheKey: rand.Text(), Transport: client})
	return client, err
}

func (ts *translators) release(client *translator) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	client.user = nil
	if len(ts.idle) < maxInFlight {
		ts.idle = append(ts.idle, client)
	}
}

// keepSignatures keeps a reply that has tool calls. The agent never sees its thinking and its signatures, but the model needs them back.
func (ts *translators) keepSignatures(reply chat.Message) {
	if len(reply.Calls()) == 0 {
		return
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.replies = append(ts.replies, reply)
	ts.replies = ts.replies[max(0, len(ts.replies)-maxKeptReplies):]
}

// restoreSignatures returns a conversation in which each reply that has been kept is as the model wrote it.
func (ts *translators) restoreSignatures(messages []chat.Message) []chat.Message {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	byFirstCall := map[string]chat.Message{}
	for _, reply := range ts.replies {
		byFirstCall[reply.Calls()[0].ID] = reply
	}
	sameCall := func(a, b *chat.Call) bool { return a.ID == b.ID && a.Name == b.Name }

	messages = slices.Clone(messages)
	for i, message := range messages {
		calls := message.Calls()
		if len(calls) == 0 {
			continue
		}
		if kept, found := byFirstCall[calls[0].ID]; found && slices.EqualFunc(kept.Calls(), calls, sameCall) {
			messages[i] = kept
		}
	}
	return messages
}
