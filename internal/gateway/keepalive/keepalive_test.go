package keepalive

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// listener calls heard whenever a comment reaches the client.
type listener struct{ heard func() }

func (l listener) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(": waiting")) {
		l.heard()
	}
	return len(p), nil
}

func (l listener) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(r)
	if err == nil {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, l), response.Body}
	}
	return response, err
}

func TestASlowCallIsKeptAlive(t *testing.T) {
	heard := make(chan struct{})
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "slow"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		<-heard
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "at last"}}}, nil, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	site := httptest.NewServer(keepAlive(handler, time.Second))
	defer site.Close()

	transport := &mcp.StreamableClientTransport{
		Endpoint: site.URL, HTTPClient: &http.Client{Transport: listener{sync.OnceFunc(func() { close(heard) })}},
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "slow"})
	if err != nil || result.Content[0].(*mcp.TextContent).Text != "at last" {
		t.Fatalf("the call gave %+v, %v", result, err)
	}
}
