package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/translate"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

// translation serves one of the agent's requests from a target that cannot take it as it is. It reads the request into a
// conversation, has package modelapi ask the target in the target's own API, and writes the reply in the agent's.
// The requests of modelapi come back to RoundTrip, and so are sent and metered like any other.
type translation struct {
	*exchange
	writer translate.Writer
	// rejected and dropped are the rejection and the error of the latest call, if it had one.
	rejected *rejection
	dropped  error
}

// sendTranslated is send for a request that is not in the target's API, or that the target has refused.
func (x *exchange) sendTranslated(ctx context.Context, request modelRequest) (*http.Response, *rejection, error) {
	conversation, writer := request.format.dialect(gjson.ParseBytes(request.Body), request.model)
	t := &translation{exchange: x, writer: writer}
	if request.stream {
		return t.stream(ctx, conversation)
	}
	conversation.Delta = func(run.EventType, string) {}
	reply, err := t.ask(ctx, conversation)
	if err != nil {
		return t.failed(err)
	}
	return okResponse("application/json", io.NopCloser(strings.NewReader(string(writer.Whole(reply))))), nil, nil
}

// stream returns once the model has begun to write, or has failed to. The rest of the reply follows in the response's body.
func (t *translation) stream(ctx context.Context, conversation modelapi.Request) (*http.Response, *rejection, error) {
	ctx, cancel := context.WithCancel(ctx)
	reader, pipe := io.Pipe()
	begun := make(chan error, 1)
	finished := make(chan struct{})

	hasBegun := false
	write := func(events []byte) {
		if !hasBegun {
			hasBegun = true
			begun <- nil
			events = append(t.writer.Begin(), events...)
		}
		_, _ = pipe.Write(events) // If the agent has left, the context ends the reply.
	}
	conversation.Delta = func(kind run.EventType, text string) {
		if kind == run.EventText && text != "" {
			write(t.writer.Text(text))
		}
	}
	go func() {
		defer close(finished)
		reply, err := t.ask(ctx, conversation)
		switch {
		case err == nil:
			write(t.writer.End(reply))
		case !hasBegun:
			begun <- err
		}
		pipe.CloseWithError(err)
	}()

	// Closing waits until the call is in the ledger.
	body := closer{Reader: reader, close: func() {
		cancel()
		_ = reader.Close()
		<-finished
	}}
	if err := <-begun; err != nil {
		body.close()
		return t.failed(err)
	}
	return okResponse("text/event-stream", body), nil, nil
}

// ask gets the target's reply to a conversation. It leaves out of the request whatever the target turns out not to take.
func (t *translation) ask(ctx context.Context, conversation modelapi.Request) (translate.Reply, error) {
	translators := &t.target.translators
	client, err := translators.take(t.model.Plain(), t.target.Entry.Traits, t)
	if err != nil {
		return translate.Reply{}, err
	}
	defer translators.release(client)

	untouched := conversation.Messages
	conversation.Messages = translators.restoreSignatures(untouched)
	signed, withImages := true, true
	for {
		if !withImages || t.target.Entry.Blind() {
			conversation.Messages = chat.WithoutImages(conversation.Messages, chat.ImageIDs(conversation.Messages))
		}
		reply, err := client.Stream(ctx, conversation)
		if err == nil {
			chat.NormalizeCalls(reply.Calls(), callIDs(untouched))
			translators.keepSignatures(reply.Message)
			return translate.Reply{Reply: reply, Used: t.call.usage().Tokens}, nil
		}

		failed, ok := errors.AsType[*modelapi.Error](err)
		switch {
		case !ok || t.rejected == nil:
			return translate.Reply{}, err
		case failed.Fault == providererr.ContentFiltered:
			return translate.Reply{Reply: modelapi.Reply{Stop: modelapi.Refused}}, nil
		case failed.Fault == providererr.BadImage && withImages:
			withImages = false
		case failed.Fault == providererr.StaleThinking && signed:
			signed = false
			conversation.Messages = untouched
		case failed.Rejected() && client.Adapt(failed.Message) != "":
		default:
			return translate.Reply{}, err
		}
	}
}

func callIDs(messages []chat.Message) map[string]bool {
	ids := map[string]bool{}
	for _, message := range messages {
		for _, call := range message.Calls() {
			ids[call.ID] = true
		}
	}
	return ids
}

// RoundTrip takes a request of package modelapi to the target.
func (t *translation) RoundTrip(r *http.Request) (*http.Response, error) {
	t.rejected = nil
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, fmt.Errorf("read the translated request: %w", err)
	}
	request, allowed := apis[t.model.API()].match(r)
	if !allowed {
		return nil, fmt.Errorf("%s cannot be called at %s", t.model, r.URL.Path)
	}
	if err := request.readBody(body); err != nil {
		return nil, err
	}

	var response *http.Response
	response, t.rejected, t.dropped = t.send(r.Context(), request)
	if t.dropped != nil {
		return nil, t.dropped
	}
	if t.rejected != nil {
		return t.rejected.response, nil
	}
	return response, nil
}

// failed turns the error of ask into what send would have returned, with the rejection in the agent's own API.
func (t *translation) failed(err error) (*http.Response, *rejection, error) {
	if t.dropped != nil {
		return nil, nil, t.dropped
	}
	if t.rejected == nil {
		return nil, t.badGateway(t.truncatedFailure(err)), nil
	}

	rejected := *t.rejected
	failure := *rejected.failure
	status := rejected.status
	if rejected.fault == providererr.ContextOverflow {
		// Agents compact their conversation when they see these words, or this code.
		status = http.StatusBadRequest
		failure.Code = "context_length_exceeded"
		failure.Message = "prompt is too long: " + failure.Message
	}
	header := rejected.response.Header
	rejected.response = t.errorResponse(status, &failure)
	for _, name := range []string{"Retry-After", providererr.ShouldRetryHeader} {
		if value := header.Get(name); value != "" {
			rejected.response.Header.Set(name, value)
		}
	}
	return nil, &rejected, nil
}

func okResponse(contentType string, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {contentType}}, Body: body, ContentLength: -1}
}

// closer gives a reader a Close method.
type closer struct {
	io.Reader
	close func()
}

func (c closer) Close() error {
	c.close()
	return nil
}
