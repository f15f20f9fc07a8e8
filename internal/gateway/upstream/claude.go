package upstream

import (
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

const (
	messagesPath    = "/v1/messages"
	countTokensPath = "/v1/messages/count_tokens"
	// firstAPIVersion is the version of Anthropic's API that each cloud knows under a name of its own.
	firstAPIVersion = "2023-06-01"
)

// moveVersionToBody moves the API version of a Messages request from its header into its body, as Bedrock and Vertex want it.
// cloudVersion is the cloud's name for the first version.
func moveVersionToBody(request *Request, cloudVersion string) error {
	version := request.Header.Get(versionHeader)
	request.Header.Del(versionHeader)
	if version == "" || version == firstAPIVersion {
		version = cloudVersion
	}
	body, err := sjson.SetBytes(request.Body, "anthropic_version", version)
	if err != nil {
		return fmt.Errorf("set the API version: %w", err)
	}
	request.Body = body
	return nil
}

// takeField removes a field from a request's body, and returns its value.
func takeField(request *Request, name string) (gjson.Result, error) {
	value := gjson.GetBytes(request.Body, name)
	body, err := sjson.DeleteBytes(request.Body, name)
	if err != nil {
		return value, fmt.Errorf("take %s out of the request: %w", name, err)
	}
	request.Body = body
	return value, nil
}
