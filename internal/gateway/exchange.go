package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/upstream"
)

// exchange is the try of one target with one of the agent's requests. The request may be
// sent to the target several times, in changed forms, and each time is a separate call in the ledger.
type exchange struct {
	*Gateway
	target *target
	// lastTry is set if the target has named a time to try again so often that the gateway will wait no more.
	lastTry bool
	// othersLeft is set if another target can be tried after this one.
	othersLeft bool
	// earlier is the failure of a target that was tried before this one, if any.
	earlier *run.Failure

	// asked is the model that the agent asked for, and model the one that it gets.
	asked, model run.Model
	// redactor knows the credentials with which the request was last sent.
	redactor redactor
	// call is the latest of the exchange's calls.
	call *call
}

// serve returns the target's response to the agent's request, or else its rejection. An error drops the agent's connection.
func (x *exchange) serve(ctx context.Context, request modelRequest) (*http.Response, *rejection, error) {
	x.asked = x.askedModel(request)
	x.model = x.target.Model
	if x.keepsModelName() {
		x.model = run.ModelOf(x.api, request.model)
	}
	if x.target.Model.API() != x.api || (x.target.refuses(untranslatedRequests) && request.translatable()) {
		return x.sendTranslated(ctx, request)
	}

	response, rejected, err := x.send(ctx, request)
	if rejected == nil || !request.translatable() {
		return response, rejected, err
	}
	switch {
	case rejected.fault == providererr.StaleThinking && len(x.targets) > 1:
		// Another target has signed some of the thinking. A translation leaves it out.
		return x.sendTranslated(ctx, request)
	case rejected.fault == providererr.BadParameter && rejected.kind == providererr.InvalidRequest && x.target.position > 0:
		// The agent wrote the request for its own model and server. A translation asks only for what any of them can do.
		response, rejected, err = x.sendTranslated(ctx, request)
		if response != nil {
			x.target.noteRefusal(untranslatedRequests)
		}
	}
	return response, rejected, err
}

// askedModel returns the run's own model if the request is for that, and otherwise the model of the agent's side call.
func (g *Gateway) askedModel(request modelRequest) run.Model {
	own := g.targets[0].Model
	// Claude Code takes this suffix as a setting, and does not send it.
	if strings.TrimSuffix(request.model, "[1m]") == strings.TrimSuffix(own.Plain().Name(), "[1m]") {
		return own
	}
	return run.ModelOf(g.api, request.model)
}

// keepsModelName reports whether the target gets the name that the agent wrote, even that of a side call to another model.
// That holds for the run's own model and provider, with any credential. Every other target serves only the model that the user listed.
func (x *exchange) keepsModelName() bool {
	own := x.targets[0].Model
	return x.target.Model == own && !own.Provider().IsCloud()
}

// send sends a request that is in the target's API. If the target refuses an option that the gateway has added, it sends it again without.
func (x *exchange) send(ctx context.Context, request modelRequest) (*http.Response, *rejection, error) {
	for {
		prepared, options, err := x.prepare(request)
		if err != nil {
			return nil, nil, err
		}
		response, rejected, err := x.sendOnce(ctx, prepared)
		if rejected == nil {
			return response, nil, err
		}
		dropped, err := x.dropRefusedOption(ctx, options, rejected)
		if !dropped {
			return nil, rejected, err
		}
	}
}

// sendOnce makes one call, and meters it.
func (x *exchange) sendOnce(ctx context.Context, request modelRequest) (*http.Response, *rejection, error) {
	// The call is recorded before it is sent, so that a crash cannot leave it unbilled.
	x.call = newCall(ctx, x, request)
	if err := x.call.recordProgress(true); err != nil {
		return nil, nil, err
	}
	attempt, err := x.roundTrip(ctx, request.Request)
	if err != nil {
		rejected, err := x.call.noResponse(ctx, attempt.Sent, err)
		return nil, rejected, err
	}
	if succeeded(attempt.Response) {
		return x.call.relay(ctx, attempt.Response)
	}
	rejected := x.readRejection(attempt.Response)
	return nil, rejected, x.call.recordRejected(rejected)
}

// sendUnbilled forwards a request that costs nothing, such as a token count, to the run's own target. The ledger is not involved.
func (g *Gateway) sendUnbilled(ctx context.Context, request modelRequest) (*http.Response, error) {
	x := &exchange{Gateway: g, target: g.targets[0], model: g.targets[0].Model}
	if !x.keepsModelName() {
		var err error
		if request, err = request.withModel(x.model.Name()); err != nil {
			return nil, fmt.Errorf("name the model: %w", err)
		}
	}
	attempt, err := x.roundTrip(ctx, request.Request)
	if err != nil {
		return x.unreachable(err).response, nil
	}
	if !succeeded(attempt.Response) {
		return x.readRejection(attempt.Response).response, nil
	}
	body, err := readBody(attempt.Response, maxBodyBytes)
	if err != nil {
		return x.badGateway(x.truncatedFailure(err)).response, nil
	}
	return x.copyResponse(attempt.Response, x.redactor.redactReply(body)), nil
}

// roundTrip sends a request once, and has the redactor learn the credentials that went with it.
func (x *exchange) roundTrip(ctx context.Context, request upstream.Request) (upstream.Attempt, error) {
	attempt, err := x.target.endpoint.Send(ctx, request)
	x.redactor = newRedactor(attempt.Secrets)
	return attempt, err
}

func succeeded(response *http.Response) bool {
	return response.StatusCode >= 200 && response.StatusCode < 300
}

// readBody reads and closes a response's body. It fails if the body is longer than limit.
func readBody(response *http.Response, limit int64) ([]byte, error) {
	defer response.Body.Close()
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
}
