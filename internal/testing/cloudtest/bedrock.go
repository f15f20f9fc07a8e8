package cloudtest

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// AWSIdentity is the only identity that the stand-in for Bedrock knows, and BedrockKey its only API key.
var AWSIdentity = aws.Credentials{
	AccessKeyID:     "AKIDSTANDIN",
	SecretAccessKey: "aws-secret-marker-7c1e09b4d2a85f36",
	SessionToken:    "aws-session-marker-5b0d3e8f71c2a964",
}

// The other settings of the stand-in for Bedrock.
const (
	BedrockKey = "bedrock-key-marker-2e6f90c1b7d4a358"
	AWSRegion  = "eu-west-1"
)

// AWSEnv gives a process AWSIdentity, and keeps the SDK from looking anywhere else.
func AWSEnv() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AWSIdentity.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY=" + AWSIdentity.SecretAccessKey,
		"AWS_SESSION_TOKEN=" + AWSIdentity.SessionToken,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=/dev/null",
		"AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
}

// Bedrock serves InvokeModel from a handler of the Messages API, to which it presents key.
func Bedrock(model http.Handler, key string) http.Handler {
	mux := http.NewServeMux()
	for operation, stream := range map[string]bool{"invoke": false, "invoke-with-response-stream": true} {
		mux.HandleFunc("POST /model/{id}/"+operation, func(w http.ResponseWriter, r *http.Request) {
			body := readBody(r)
			if r.Header.Get("Authorization") != "Bearer "+BedrockKey && !signedByAWSIdentity(r, body) {
				refuse(w, http.StatusForbidden, "The request signature we calculated does not match the signature you provided.")
				return
			}
			request := gjson.ParseBytes(body)
			if request.Get("model").Exists() || request.Get("stream").Exists() || request.Get("anthropic_version").Str == "" || r.URL.RawQuery != "" {
				refuse(w, http.StatusBadRequest, "Malformed input request, please reformat your input and try again.")
				return
			}
			body, _ = sjson.SetBytes(body, "model", r.PathValue("id"))
			body, _ = sjson.SetBytes(body, "stream", stream)
			answer := httptest.NewRecorder()
			model.ServeHTTP(answer, plainRequest(r, "/v1/messages", key, body))
			switch {
			case answer.Code != http.StatusOK:
				refuse(w, answer.Code, "%s", gjson.Get(answer.Body.String(), "error.message").Str)
			case stream:
				writeEventStream(w, answer.Body.String())
			default:
				w.Header().Set("Content-Type", "application/json")
				_, _ = answer.Body.WriteTo(w)
			}
		})
	}
	return mux
}

var signedHeaders = regexp.MustCompile(`SignedHeaders=([^,]+)`)

// signedByAWSIdentity signs the request as it arrived once more, and compares the signatures.
func signedByAWSIdentity(r *http.Request, body []byte) bool {
	offered := r.Header.Get("Authorization")
	names := signedHeaders.FindStringSubmatch(offered)
	signedAt, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	if names == nil || err != nil || time.Since(signedAt).Abs() > 5*time.Minute {
		return false
	}
	again, err := http.NewRequestWithContext(r.Context(), r.Method, "http://"+r.Host+r.RequestURI, nil)
	if err != nil {
		return false
	}
	for name := range strings.SplitSeq(names[1], ";") {
		switch name {
		case "host":
		case "content-length":
			again.ContentLength = r.ContentLength
		default:
			again.Header[http.CanonicalHeaderKey(name)] = r.Header.Values(name)
		}
	}
	hash := sha256.Sum256(body)
	if err := v4.NewSigner().SignHTTP(r.Context(), AWSIdentity, again, hex.EncodeToString(hash[:]), "bedrock", AWSRegion, signedAt); err != nil {
		return false
	}
	return again.Header.Get("Authorization") == offered
}

// writeEventStream sends server-sent events as frames of AWS's event stream. An error event becomes an exception.
func writeEventStream(w http.ResponseWriter, events string) {
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	for line := range strings.Lines(events) {
		event, isData := strings.CutPrefix(strings.TrimSpace(line), "data: ")
		if !isData {
			continue
		}
		var frame eventstream.Message
		if gjson.Get(event, "type").Str == "error" {
			frame.Headers.Set(":message-type", eventstream.StringValue("exception"))
			frame.Headers.Set(":exception-type", eventstream.StringValue("modelStreamErrorException"))
			frame.Payload = fmt.Appendf(nil, `{"message":%s}`, gjson.Get(event, "error.message").Raw)
		} else {
			frame.Headers.Set(":message-type", eventstream.StringValue("event"))
			frame.Headers.Set(":event-type", eventstream.StringValue("chunk"))
			frame.Payload = fmt.Appendf(nil, `{"bytes":%q,"p":"padding"}`, base64.StdEncoding.EncodeToString([]byte(event)))
		}
		if eventstream.NewEncoder().Encode(w, frame) != nil {
			return
		}
	}
}
