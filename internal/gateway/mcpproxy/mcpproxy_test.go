package mcpproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
)

// noDrops is a policy that denies one tool.
type noDrops struct{}

func (noDrops) Done(context.Context, approval.Request) {}

func (noDrops) Permit(_ context.Context, request approval.Request) error {
	if request.Action.Tool == "mcp__db__drop" {
		return errors.New("denied by the policy")
	}
	return nil
}

func connect(t *testing.T, proxy *Proxy, name string) *mcp.ClientSession {
	site := httptest.NewServer(proxy)
	t.Cleanup(site.Close)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: site.URL + Prefix + name}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func TestACallIsJudgedRecordedAndMasked(t *testing.T) {
	var served, recorded atomic.Int32
	server := mcp.NewServer(&mcp.Implementation{Name: "db"}, nil)
	for _, name := range []string{"read", "drop"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			served.Add(1)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "key marker-secret"}}}, nil, nil
		})
	}
	open := func(ctx context.Context) (Connection, error) {
		ours, theirs := mcp.NewInMemoryTransports()
		_, err := server.Connect(ctx, theirs, nil)
		return Connection{Transport: ours}, err
	}
	proxy := New(Config{
		Servers: []Server{{Name: "db", Open: open}}, Guard: noDrops{}, Secrets: mask.New([]string{"marker-secret"}),
		Called: func(run.Event) { recorded.Add(1) },
	})
	defer proxy.Close()
	session := connect(t, proxy, "db")
	for tool, want := range map[string]string{"read": "key " + mask.Masked, "drop": "denied by the policy"} {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
		if err != nil || result.Content[0].(*mcp.TextContent).Text != want {
			t.Errorf("%s gave %+v, %v", tool, result, err)
		}
	}
	if served.Load() != 1 || recorded.Load() != 1 {
		t.Errorf("%d calls were served, and %d recorded", served.Load(), recorded.Load())
	}
}

func TestAServerThatNeverAnswersIsReportedAndHasNoTools(t *testing.T) {
	open := func(ctx context.Context) (Connection, error) {
		input, stdin := io.Pipe()
		go func() { _, _ = io.Copy(io.Discard, input) }()
		return Local(stdin, func(stdout, stderr io.Writer) error {
			fmt.Fprintln(stdout, "a greeting")
			fmt.Fprintln(stderr, "waiting for a login")
			<-ctx.Done()
			return nil
		}), nil
	}
	notices := make(chan string, 1)
	proxy := New(Config{Servers: []Server{{Name: "slow", Open: open}}, StartTimeout: 300 * time.Millisecond, Failed: func(notice string) { notices <- notice }})
	defer proxy.Close()
	listed, err := connect(t, proxy, "slow").ListTools(t.Context(), nil)
	if notice := <-notices; err != nil || len(listed.Tools) > 0 || !strings.Contains(notice, "did not answer") || !strings.Contains(notice, "waiting for a login") {
		t.Errorf("got %+v, %v and %q", listed, err, notice)
	}
}
