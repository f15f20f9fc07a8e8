package upstream

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// This file does what the Bedrock option of Anthropic's SDK does, with the signer and the decoder of the AWS SDK.
// That option cannot be used here: it prefers the key and the address in the server's environment to those that it is given.

// prepareForBedrock turns a Messages request into one for InvokeModel, and signs it.
func (e *Endpoint) prepareForBedrock(ctx context.Context, request Request) (*http.Request, []string, error) {
	if request.Path != messagesPath {
		return nil, nil, ErrNotServed
	}
	path, err := toInvokeModel(&request)
	if err != nil {
		return nil, nil, err
	}
	out, err := e.newRequest(ctx, request, path)
	if err != nil {
		return nil, nil, err
	}
	if !e.Ambient {
		out.Header.Set("Authorization", "Bearer "+e.Key)
		return out, []string{e.Key}, nil
	}

	identity, err := e.awsIdentity(ctx)
	if err != nil {
		return nil, nil, signInFailure("AWS", err, "run `aws sso login` or `aws configure` as the server's user, or give the server a role")
	}
	secrets := []string{identity.SecretAccessKey, identity.SessionToken}
	hash := sha256.Sum256(request.Body)
	if err := v4.NewSigner().SignHTTP(ctx, identity, out, hex.EncodeToString(hash[:]), "bedrock", e.Region, time.Now()); err != nil {
		return nil, secrets, fmt.Errorf("sign the request: %w", err)
	}
	return out, secrets, nil
}

// toInvokeModel rewrites a Messages request, and returns its new path.
func toInvokeModel(request *Request) (escapedPath string, err error) {
	if err := moveVersionToBody(request, "bedrock-2023-05-31"); err != nil {
		return "", err
	}
	if betas := betasOf(request.Header); len(betas) > 0 {
		request.Body, err = sjson.SetBytes(request.Body, "anthropic_beta", betas)
		if err != nil {
			return "", fmt.Errorf("set the betas: %w", err)
		}
	}
	model, err := takeField(request, "model")
	if err != nil {
		return "", err
	}
	stream, err := takeField(request, "stream")
	if err != nil {
		return "", err
	}
	// Every header is signed, and a proxy that changes one breaks the signature. So only what Bedrock reads is sent.
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
	request.Query = nil

	operation := "invoke"
	if stream.Bool() {
		operation = "invoke-with-response-stream"
	}
	return "/model/" + httpbinding.EscapePath(model.Str, true) + "/" + operation, nil
}

// awsIdentity returns the keys that the AWS SDK's usual chain finds now.
func (e *Endpoint) awsIdentity(ctx context.Context) (aws.Credentials, error) {
	provider, err := e.SignIns.aws.get(e.ID(), func() (aws.CredentialsProvider, error) {
		loaded, err := config.LoadDefaultConfig(ctx, config.WithRegion(e.Region), config.WithSharedConfigProfile(e.Profile))
		return loaded.Credentials, err
	})
	if err != nil {
		return aws.Credentials{}, err
	}
	return provider.Retrieve(ctx)
}

// decodeEventStream turns a response in AWS's binary event stream into one of server-sent events. It leaves any other alone.
func decodeEventStream(response *http.Response) {
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "application/vnd.amazon.eventstream") {
		return
	}
	response.Header.Set("Content-Type", "text/event-stream")
	response.Body = &eventStream{ReadCloser: response.Body, decoder: eventstream.NewDecoder()}
}

// eventStream reads Bedrock's frames, and yields the server-sent events that Anthropic's own API would send.
type eventStream struct {
	io.ReadCloser
	decoder *eventstream.Decoder
	pending bytes.Buffer
}

func (s *eventStream) Read(p []byte) (int, error) {
	for s.pending.Len() == 0 {
		frame, err := s.decoder.Decode(s.ReadCloser, nil)
		if err != nil {
			return 0, err
		}
		event, err := eventOf(frame)
		if err != nil {
			return 0, err
		}
		if event != nil {
			fmt.Fprintf(&s.pending, "event: %s\ndata: %s\n\n", gjson.GetBytes(event, "type").Str, gjson.GetBytes(event, "@ugly").Raw)
		}
	}
	return s.pending.Read(p)
}

// eventOf returns the Messages event that a frame stands for, or nil for a frame of an unknown kind.
func eventOf(frame eventstream.Message) ([]byte, error) {
	header := func(name string) string {
		if value := frame.Headers.Get(name); value != nil {
			return value.String()
		}
		return ""
	}
	if header(eventstream.MessageTypeHeader) == eventstream.EventMessageType {
		if header(eventstream.EventTypeHeader) != "chunk" {
			return nil, nil
		}
		return base64.StdEncoding.DecodeString(gjson.GetBytes(frame.Payload, "bytes").Str)
	}

	kind := cmp.Or(header(eventstream.ExceptionTypeHeader), header(eventstream.ErrorCodeHeader))
	payload := gjson.ParseBytes(frame.Payload)
	message := cmp.Or(payload.Get("message").Str, payload.Get("Message").Str, header(eventstream.ErrorMessageHeader))
	event := fmt.Appendf(nil, `{"type":"error","error":{"type":%s,"message":%s}}`, gjson.AppendJSONString(nil, kind), gjson.AppendJSONString(nil, message))
	return event, nil
}
