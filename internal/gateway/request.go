package gateway

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/upstream"
)

const maxModelName = 256

// modelRequest is a request for a model's API. Its body is kept in memory, so that it can be sent again.
type modelRequest struct {
	upstream.Request
	// format is nil for a request that is not billed.
	format *wireFormat
	// model is the name of the model. modelKey is the body's key for it, or empty if it is in the path.
	model, modelKey string
	// stream is set if the reply is to be server-sent events.
	stream bool
	// offersTools is set if the model may call a tool in its reply.
	offersTools bool
}

// readBody takes a request's body, and finds its model. For a billable request it also makes sure that the reply can be metered.
// The error is shown to the agent.
func (r *modelRequest) readBody(body []byte) error {
	r.Body = body
	members, err := fieldsOf(body)
	if err != nil && r.format != nil {
		return err
	}

	// Duplicate keys are refused. Servers disagree on which of the two counts, so the model
	// that is billed might not be the model that runs.
	fields := map[string][]byte{}
	for _, member := range members {
		name := strings.ToLower(member.key)
		if _, twice := fields[name]; twice {
			return fmt.Errorf("the request has the key %q twice: send it once", run.Headline(name, 40))
		}
		fields[name] = member.value
		if name == "model" && r.model == "" {
			r.model = gjson.ParseBytes(member.value).Str
			r.modelKey = member.key
		}
	}
	if r.format == nil {
		return nil
	}

	r.offersTools = gjson.GetBytes(fields["tools"], "0").Exists()
	r.stream = gjson.ParseBytes(fields["stream"]).Bool()
	if r.format == geminiAPI {
		r.stream = strings.HasSuffix(r.Path, ":streamGenerateContent") && r.Query.Get("alt") == "sse"
	}
	wellFormed := run.ModelOf(run.OpenAI, r.model).Validate() == nil && run.Readable(r.model) == r.model
	if len(r.model) > maxModelName || !wellFormed {
		return errors.New(`the request names no model: set "model"`)
	}
	if gjson.ParseBytes(fields["background"]).Bool() {
		return errors.New(`a background response cannot be metered: leave out "background"`)
	}
	return nil
}

// withModel returns a copy of the request that asks for another model. It leaves alone a request that names none.
func (r modelRequest) withModel(name string) (modelRequest, error) {
	if r.model == name || r.model == "" {
		return r, nil
	}
	var err error
	if r.modelKey == "" {
		r.Path = strings.Replace(r.Path, "/models/"+r.model+":", "/models/"+url.PathEscape(name)+":", 1)
	} else {
		r.Body, err = sjson.SetBytes(r.Body, r.modelKey, name)
	}
	r.model = name
	return r, err
}

// translatable reports whether the request asks for a reply to a conversation, in a form that package translate writes.
func (r modelRequest) translatable() bool {
	isCompaction := strings.HasSuffix(r.Path, "/compact")
	isStreamedArray := strings.HasSuffix(r.Path, ":streamGenerateContent") && !r.stream
	return !isCompaction && !isStreamedArray
}
